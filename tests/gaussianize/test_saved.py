import json

import numpy as np
import pandas as pd
import pytest

from gaussianize import BoxCox, Gaussianizer, InputError, load_fit, save_fit
from gaussianize.transforms import TRANSFORMS
from tests.gaussianize.families import family

DATA = pd.DataFrame(np.random.default_rng(0).gamma(2, size=(60, 2)), columns=["größe", "b"])


@pytest.mark.parametrize("model", [*map(family, TRANSFORMS), Gaussianizer()], ids=repr)
def test_a_saved_fit_gives_the_very_same_numbers(model, tmp_path):
    model.fit(DATA)
    save_fit(model, tmp_path / "fit.json")
    loaded = load_fit(tmp_path / "fit.json")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    np.testing.assert_array_equal(loaded.transform(DATA * 1.3), model.transform(DATA * 1.3))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda fit: fit.update(version=7), "version 7.*Upgrade"),
        (lambda fit: fit.update(format="other"), "its format is not"),
        (lambda fit: fit.update(columns=[]), "columns: .*at least 1"),
        (lambda fit: fit["columns"][0].pop("mean"), "mean: Field required"),
        (lambda fit: fit["columns"][0].update(std=-1), "std: .*greater than 0"),
        (lambda fit: fit["columns"][0].update(bounds=[2, 1]), "the lower first"),
        (lambda fit: fit["columns"][0].update(batch="a"), "batches do not match"),
        (lambda fit: fit["columns"][0]["reference"]["knots"].reverse(), "sketch .* out of order"),
        (lambda fit: fit["columns"][0].update(transform="eval"), "Unknown transform 'eval'"),
        (lambda fit: fit["columns"][0]["parameters"].update(lmbda=None), "lmbda.*valid number"),
    ],
)
def test_a_damaged_fit_is_refused(damage, message, tmp_path):
    path = tmp_path / "fit.json"
    save_fit(BoxCox().fit(DATA), path)
    document = json.loads(path.read_bytes())
    damage(document)
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        load_fit(path)
