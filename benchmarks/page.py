"""The labelling page: how soon it answers in Chromium, and how often its interval is right.

python -m benchmarks.page [speed] [coverage]
"""

import hashlib
import shutil
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.measuring import DATA, header, row
from fewshot import load_features
from fewshot.app.job import Job
from fewshot.app.photos import Photos, stamp_of
from fewshot.app.server import listen, serving
from fewshot.app.spot_checks import SCREEN, estimate, random_order
from fewshot.app.store import Check, Store
from fewshot.data.features import Features
from fewshot.labelling.piles import Pile

CLASSES, DIMENSIONS, LABELS, ROUNDS, TRIALS = 50, 384, 300, 6, 4000

# Times a key from inside the page, and notes the gaps between frames meanwhile.
PRESS = """async ([key, shiftKey]) => {
  const main = document.querySelector("main"), start = performance.now(), gaps = [];
  const frame = () => new Promise(requestAnimationFrame);
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey, bubbles: true }));
  let saved, last = start;
  do {
    await frame();
    gaps.push(performance.now() - last);
    last = performance.now();
    if (!document.querySelector("[data-kind=saving]")) saved ??= last - start;
  } while (main.dataset.state !== "settled");
  return { saved, settled: last - start, gaps };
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
        pile = Pile(named, count, {}, digests, {}, 0, "")
        job = Job(Path(scratch), store, Path(scratch))
        job.show(Photos(Path(scratch), pile, {str(photo): stamp_of(photo)}))
        yield job


def teach(job, truth, labels, batch):
    """The true labels answer the suggestions."""
    for _ in range(labels // batch):
        with job.standing() as (_, standing):
            rows = [each.row for each in standing.advice.suggestions(batch)]
        photos = job.photos
        job.label({photos.digests[r]: str(truth[photos.pile_rows[r]]) for r in rows})


def long_tailed(count):
    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, CLASSES + 1)
    truth = random.choice(CLASSES, count, p=shares / shares.sum())
    centres = random.normal(size=(CLASSES, DIMENSIONS))
    return (centres[truth] + 2 * random.normal(size=(count, DIMENSIONS))).astype(np.float32), truth


def timed(page, key, shift=False):
    page.wait_for_function(
        "() => [...document.querySelectorAll('.card img')].every(i => i.complete)"
    )
    page.wait_for_timeout(500)
    return page.evaluate(PRESS, [key, shift])


def speed():
    print("Seconds, as the median and the worst.")
    header("Photos", "A label is saved", "Guesses follow", "Next suggestions", "Next page", "Frame")
    for count in (5000, 50_000):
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
            labels, screens = [], []
            for _ in range(ROUNDS):
                labels += [timed(page, "-"), timed(page, "-")]
                page.keyboard.press("Control+a")
                screens.append(timed(page, "-"))
            page.click("[data-view=all]")
            pages = [timed(page, "PageDown") for _ in range(ROUNDS)]
        columns = [[each["saved"] for each in labels]]
        columns += [[each["settled"] for each in own] for own in (labels, screens, pages)]
        columns.append([gap for each in labels + screens + pages for gap in each["gaps"]])
        cells = (f"{np.median(own) / 1e3:.3f}, {max(own) / 1e3:.3f}" for own in columns)
        row(f"{count:,}", *cells)


def holds(is_right, order, checked):
    """Whether the interval holds the accuracy of the photos not checked, and its lower end."""
    checks = [Check(place, is_right[at]) for place, at in enumerate(order[:checked])]
    found = estimate(checks, len(order))
    return found.low <= is_right[order[checked:]].mean() <= found.high, found.low


def coverage():
    print(f"How often the interval holds the truth, in {TRIALS:,} draws.")
    counts = range(SCREEN, 9 * SCREEN, SCREEN)
    header("Features", "Labels", "Accuracy", "12", "24", "48", "96", "Stopping at the best look")
    for name, labels in [("clinc-minilm", 60), ("clinc-minilm", 240), ("mini-small", 120)]:
        features = load_features(DATA / "features" / f"{name}-novel.npz")
        with job_of(features.features) as job:
            teach(job, features.labels, labels, 30)
            with job.standing() as (_, standing):
                guesses = np.array([standing.name(code) for code in standing.guessed])
        is_right = guesses == features.labels[job.photos.pile_rows].astype(str)
        rest, held = standing.check_order, []
        for trial in range(TRIALS):
            order = random_order(rest, str(trial), standing.draw)
            looks = [holds(is_right, order, checked) for checked in counts]
            best = max(looks, key=lambda look: look[1])
            held.append([looks[n][0] for n in (0, 1, 3, 7)] + [best[0]])
        shares = [is_right[rest].mean(), *np.mean(held, 0)]
        row(name, labels, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "coverage"]:
        {"speed": speed, "coverage": coverage}[part]()
