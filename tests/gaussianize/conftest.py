import numpy as np
import pandas as pd
import pytest

from gaussianize.cli import main


@pytest.fixture
def gaussianize(command):
    return command(main)


@pytest.fixture
def sales(tmp_path):
    """A table as typed, which is also saved as sales.csv in the working folder."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "row": range(1, 121),
            "code": [f"{code:06d}" for code in random.integers(10**5, size=120)],
            "day": "01/02/2024",
            "remark": ['=1+1, "quoted"', " NA ", "", "größe"] * 30,
            "rooms": [f"{rooms}.0" for rooms in random.integers(1, 5, 120)],
            "price": random.lognormal(8, 1, 120).round(2),
            "change": (random.gamma(1.5, size=120) - 1).round(4),
        }
    ).astype(str)
    table.loc[5, "price"] = "n/a"
    table.to_csv(tmp_path / "sales.csv", index=False)
    return table
