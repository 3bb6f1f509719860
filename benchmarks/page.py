"""The labelling page: how soon it answers, how often its interval is right, and what it withholds.

python -m benchmarks.page [speed] [coverage] [new-kinds] [--photos 5000 50000] [--rounds 4]
    [--trials 4000] [--piles 30]
"""

import argparse
import hashlib
import shutil
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.linear_model import LogisticRegression

from benchmarks.labels_piles import by_class
from benchmarks.labels_piles import long_tailed as long_tailed_pile
from benchmarks.measuring import DATA, header, row
from fewshot import FewShotClassifier, load_features
from fewshot.backbones.embedding import Pile
from fewshot.data.features import Features
from fewshot.labelling.acquisition import next_rows
from fewshot.labelling.page.job import Job
from fewshot.labelling.page.photos import Guessed, Photos, stamp_of
from fewshot.labelling.page.server import listen, serving
from fewshot.labelling.page.spot_checks import SCREEN, random_order, wrong_guesses
from fewshot.labelling.page.store import Check, Store
from fewshot.labelling.pool import Pool

CLASSES, DIMENSIONS, LABELS = 50, 384, 300

LOAD_PICTURES = """Promise.all([...document.querySelectorAll("img[src]")].map((image) => {
  image.loading = "eager";
  return image.decode();
}))"""
# Times a key, or else a click on the likeliest class, from inside the page. It notes the
# gaps between frames meanwhile.
PRESS = """async (key) => {
  const main = document.querySelector("main"), start = performance.now(), gaps = [];
  const frame = () => new Promise(requestAnimationFrame);
  if (key) document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  else document.querySelector("#candidates button").click();
  if (main.dataset.state === "settled") throw new Error("The page did not take that.");
  const first = () => document.querySelector(".card")?.id, before = first();
  const isLoaded = () => [...document.querySelectorAll(".picture img")].every((i) => i.complete);
  let saved, turned, shown, settled, last = start;
  do {
    await frame();
    gaps.push(performance.now() - last);
    last = performance.now();
    if (!document.querySelector("[data-kind=saving]")) saved ??= last - start;
    if (first() !== before) turned ??= last - start;
    if (turned && isLoaded()) shown ??= last - start;
    if (main.dataset.state === "settled") settled ??= last - start;
  } while (!settled || (turned && !shown));
  return { saved, turned, shown, settled, gaps };
}"""


@contextmanager
def job_of(features):
    """Ready-made features in place of embedding. Every row shows one 12-megapixel JPEG."""
    with tempfile.TemporaryDirectory() as scratch, closing(Store(Path(scratch, "s"))) as store:
        photo, count = Path(scratch, "photo.jpg"), len(features)
        blots = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
        Image.fromarray(blots).resize((4000, 3000)).save(photo)
        digests = [hashlib.sha256(str(n).encode()).hexdigest() for n in range(count)]
        named = Features(features, None, item_names=[str(photo)] * count)
        pile = Pile(named, count, {}, "", digests)
        job = Job(Path(scratch), store, Path(scratch))
        job.show(Photos(Path(scratch), pile, {str(photo): stamp_of(photo)}))
        yield job


def teach(job, truth, labels, batch):
    """The true labels answer the suggestions."""
    for _ in range(labels // batch):
        with job.state() as (_, state):
            rows = next_rows(job.photos.pool, state.predictions, batch)
        photos = job.photos
        job.label({photos.digests[r]: truth[photos.pile_rows[r]] for r in rows})


def long_tailed(count, power=1):
    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, CLASSES + 1) ** power
    truth = random.choice(CLASSES, count, p=shares / shares.sum())
    centres = random.normal(size=(CLASSES, DIMENSIONS))
    features = centres[truth] + 2 * random.normal(size=(count, DIMENSIONS))
    return features.astype(np.float32), [f"kind {code}" for code in truth]


def timed(page, key=None, pause_ms=600):
    page.wait_for_timeout(pause_ms)
    start = time.process_time()
    return page.evaluate(PRESS, key) | {"processor": 1e3 * (time.process_time() - start)}


def refit(features, truth):
    """The peer: what a loop round scikit-learn would do after each label, with no page."""
    start = time.process_time()
    LogisticRegression().fit(features[:LABELS], truth[:LABELS]).predict_proba(features)
    return 1e3 * (time.process_time() - start)


def milliseconds(count, rounds):
    features, truth = long_tailed(count)
    with (
        job_of(features) as job,
        listen(0) as listener,
        serving(job, listener) as address,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        teach(job, truth, LABELS, 100)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.goto(address)
        page.wait_for_selector(".card", timeout=0)
        page.evaluate(LOAD_PICTURES)
        labels, screens = [], []
        for _ in range(rounds):
            labels += [timed(page), timed(page)]
            page.keyboard.press("Control+a")
            screens.append(timed(page))
        page.click("[data-view=all]")
        pages = [timed(page, "PageDown", 3000) for _ in range(rounds)]
    return {
        "A label is on disk": [each["saved"] for each in labels],
        "The guesses have followed": [each["settled"] for each in labels],
        "Processor time for that": [each["processor"] for each in labels],
        "Processor time to refit `LogisticRegression`": [refit(features, truth) for _ in labels],
        "The next suggestions": [each["turned"] for each in screens],
        "With their pictures": [each["shown"] for each in screens],
        "The next 24 photos, with their pictures": [each["shown"] for each in pages],
        "Between frames": [gap for each in labels + screens + pages for gap in each["gaps"]],
    }


def speed(given):
    columns = [milliseconds(count, given.rounds) for count in given.photos]
    header("Milliseconds: median (worst)", *(f"{count:,} photos" for count in given.photos))
    for name in columns[0]:
        row(name, *(f"{np.median(own[name]):,.0f} ({max(own[name]):,.0f})" for own in columns))


def holds(is_right, order, checked):
    """Whether the interval holds the number of wrong guesses that are left, and its upper end."""
    checks = [Check(place, is_right[at]) for place, at in enumerate(order[:checked])]
    fewest, most = wrong_guesses(checks, len(order))
    return fewest <= (~is_right[order[checked:]]).sum() <= most, most


def coverage(given):
    print(f"How often the interval holds the truth, in {given.trials:,} draws.")
    counts = range(SCREEN, 9 * SCREEN, SCREEN)
    header(
        "Features", "Labels", "Right guesses", "12", "24", "48", "96", "Stopping at the best look"
    )
    for name, labels in [("clinc-minilm", 60), ("clinc-minilm", 240), ("mini-small", 120)]:
        features = load_features(DATA / "features" / f"{name}-novel.npz")
        with job_of(features.features) as job:
            teach(job, features.labels.astype(str).tolist(), labels, 30)
            with job.state() as (_, state):
                guesses = np.array([state.name(code) for code in state.guessed])
        is_right = guesses == features.labels[job.photos.pile_rows].astype(str)
        rest, held = state.check_order, []
        for trial in range(given.trials):
            order = random_order(rest, str(trial), state.draw)
            looks = [holds(is_right, order, checked) for checked in counts]
            best = min(looks, key=lambda look: look[1])
            held.append([looks[n][0] for n in (0, 1, 3, 7)] + [best[0]])
        shares = [is_right[rest].mean(), *np.mean(held, 0)]
        row(name, labels, *(f"{share:.1%}" for share in shares))


def new_kinds(given):
    print(
        f"Five classes, of which three are named, in {given.piles} piles. Per cent of the photos."
    )
    header(
        "Features",
        "Examples",
        "Of the two others: no label",
        "Of the three: no label",
        "Right guesses",
        "If all were guessed",
    )
    for name in ("clinc-minilm", "mini-small"):
        data = load_features(DATA / "features" / f"{name}-novel.npz")
        for shots in [(1, 1, 1), (2, 2, 2), (5, 5, 5), (1, 1, 15)]:
            shares = np.mean([withheld(data, shots, seed) for seed in range(given.piles)], 0)
            row(name, ", ".join(map(str, shots)), *(f"{share:.0%}" for share in shares))


def withheld(data, shots, seed):
    features, truth = long_tailed_pile(data, seed, ways=5, ratio=1)
    random = np.random.default_rng(seed)
    named = random.permutation(np.unique(truth))[:3]
    rows = [by_class(truth, [code], n, random) for code, n in zip(named, shots, strict=True)]
    labelled = {row: truth[row] for row in np.concatenate(rows)}
    guessed = Guessed(FewShotClassifier().fit_pool(Pool(features), labelled))
    is_open = ~guessed.predictions.is_given
    is_new, is_right = guessed.is_new_kind[is_open], (guessed.codes == truth)[is_open]
    is_named = np.isin(truth, named)[is_open]
    return (
        is_new[~is_named].mean(),
        is_new[is_named].mean(),
        is_right[~is_new].mean(),
        is_right.mean(),
    )


if __name__ == "__main__":
    parts = {"speed": speed, "coverage": coverage, "new-kinds": new_kinds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--photos", nargs="+", type=int, default=[5000, 50_000])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--piles", type=int, default=30)
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given)
