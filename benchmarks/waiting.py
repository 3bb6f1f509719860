"""What a user of `fewshot` waits for, each beside its peer.

python -m benchmarks.waiting [cached] [first-screen] [guesses] [am]
"""

import argparse
import json
import os
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.measuring import DATA, command_code, cpu_seconds, header, in_own_process, row
from benchmarks.page import LABELS, job_of, long_tailed, refit, teach
from fewshot import evaluate, load_features
from fewshot.backbones.names import DEFAULT_BACKBONE, NAMES_BACKBONE, TEXT_BACKBONE
from fewshot.data.images import find_images
from fewshot.data.images.decoding import decode
from fewshot.labelling.page.screens import Wanted, screen
from fewshot.labelling.page.server import listen, serving

EACH = 25
# In place of a browser, it asks for the first screen and its pictures, and then stops the command.
FIRST_SCREEN = """
import _thread, json, signal, time, webbrowser
from urllib.request import ProxyHandler, build_opener

def look(address):
    def ask(what, body=None):
        return build_opener(ProxyHandler({{}})).open(address + what, body).read()

    try:
        while not json.loads(ask("api/status"))["status"]["ready"]:
            time.sleep(0.25)
        answer = json.loads(ask("api/screen", b'{{"view": "suggested"}}'))
        for card in answer["screen"]["cards"]:
            ask(f"photo/{{card['photo']}}/small")
        seen.extend([time.time() - {start}, time.process_time(), answer["overview"]["photos"]])
    finally:
        _thread.interrupt_main()

# A job in the background would ignore the interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
seen, usual, webbrowser.open = [], webbrowser.open, look
{command}
webbrowser.open = usual
print(seen)
"""


def write_photos(source, folder, count):
    """In class folders. If the source runs out, its photos come again with a byte or two added."""
    sizes, found = Counter(), []
    for item in find_images(source, if_several="novel").items():
        sizes[item.label] += 1
        if sizes[item.label] <= max(min(EACH, count // 2), 1) and len(found) < count:
            found.append(item)
    for number, item in enumerate(islice(cycle(found), count)):
        path = Path(folder, item.label, f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < len(found):
            decode(item.content).save(path, quality=90)
        else:
            first = path.with_name(f"{number % len(found)}.jpg")
            path.write_bytes(first.read_bytes() + str(number).encode())
    return sorted({item.label for item in found})


def seconds_of(code):
    """On the clock, and of the processor."""
    start = time.perf_counter()
    processor = cpu_seconds(lambda: in_own_process(code))
    return time.perf_counter() - start, processor


def cached(given, scratch):
    photos, table, model = (scratch / name for name in ("photos", "texts.csv", "model"))
    classes = write_photos(given.images, photos, given.photos)
    kinds = [*islice(cycle(["rain", "card", "train"]), given.photos)]
    messages = [f"what about the {kind} on day {number}" for number, kind in enumerate(kinds)]
    pd.DataFrame({"message": messages, "label": kinds}).to_csv(table, index=False)
    piles = {
        "photos": (photos, given.backbone),
        "texts": (table, given.text_backbone, "--text", "message"),
        "named photos": (photos, given.names_backbone, "--classes", ",".join(classes)),
    }
    codes = {"`import torch`": "import torch"}
    codes["With scikit-learn"] = "import torch, sklearn.base"
    for name, (pile, backbone, *flags) in piles.items():
        if backbone:
            flags += ["--backbone", backbone]
            own = f"{model}-{name}"
            codes[f"`fit`, {name}"] = command_code("fewshot", "fit", pile, *flags, "-o", own)
            codes[f"`predict`, {name}"] = command_code("fewshot", "predict", own, pile)
            codes[f"`suggest`, {name}"] = command_code("fewshot", "suggest", pile, *flags)
            in_own_process(codes[f"`fit`, {name}"])
    rounds = [[*map(seconds_of, codes.values())] for _ in range(given.rounds)]
    least = np.min(rounds, 0)
    header(f"{given.photos:,} cached items", "Seconds", "Times", "Processor seconds", "Times")
    for name, own in zip(codes, least, strict=True):
        row(
            name,
            *(f"{each:.2f}" for pair in zip(own, own / least[0], strict=True) for each in pair),
        )


def first_screen(given, scratch):
    header(
        "Photos", "First screen, seconds", "Processor seconds", "Photos then", "`extract` of those"
    )
    for count in given.piles:
        pile, part = scratch / f"pile-{count}", scratch / f"part-{count}"
        write_photos(given.images, pile, count)
        backbone = "--backbone", given.backbone
        with patch.dict(os.environ, FEWSHOT_CACHE=str(scratch / f"cache-{count}")):
            command = command_code("fewshot", "label", pile, *backbone)
            code = FIRST_SCREEN.format(start=time.time(), command=command)
            seconds, processor, shown = json.loads(in_own_process(code)[2])
        write_photos(given.images, part, shown)
        output = scratch / f"{count}.safetensors"
        peer = seconds_of(command_code("fewshot", "extract", part, *backbone, "-o", output))[0]
        row(f"{count:,}", f"{seconds:.1f}", f"{processor:.1f}", shown, f"{peer:.1f}")


def guesses(given, scratch):
    """In the server alone. `benchmarks.page` times the same from a browser."""
    names = "Guesses follow, seconds", "Processor", "Processor, `LogisticRegression`"
    header("Photos", "Largest class", *names)
    for power in (1, 2.5):
        features, truth = long_tailed(given.guessed, power)
        largest, times = max(Counter(truth).values()) / len(truth), follow(features, truth, given)
        row(f"{given.guessed:,}", f"{largest:.0%}", *(f"{t:.2f}" for t in np.median(times, 0)))


def follow(features, truth, given):
    """For each of a few labels, the three times that `guesses` reports."""
    with job_of(features) as job, listen(0) as listener, serving(job, listener):
        teach(job, truth, min(LABELS, given.guessed // 2), min(100, given.guessed // 2))
        first, times = screen(job.latest(), Wanted(view="suggested")), []
        keep, ahead = (
            [c["photo"] for c in own] for own in (first["screen"]["cards"], first["ahead"])
        )
        for photo in keep[: 3 * given.rounds]:
            start = np.array([time.perf_counter(), time.process_time()])
            job.label({photo: truth[job.photos.pile_rows[job.photos.row_of[photo]]]})
            screen(job.latest(), Wanted(view="suggested", keep=keep, ahead=ahead))
            own = [time.perf_counter(), time.process_time()] - start
            times.append([*own, refit(features, truth) / 1e3])
    return times


def am(given, scratch):
    """Beside the authors' steps, one by one, on the same episodes."""
    features = load_features(given.features)
    header("Shots", "Queries", "Stride", "Seconds an episode", "Processor", "Accuracy")
    evaluate(features, methods="am", episodes=2, shots=1, options={"am": {"steps": 2}})
    for shots, queries in [(1, "dirichlet:2"), (5, "dirichlet:2")]:
        for stride in (None, 1):
            settings = {"shots": shots, "queries": queries, "episodes": given.episodes}
            options = {"am": {"stride": stride, "steps": given.steps}}
            start = np.array([time.perf_counter(), time.process_time()])
            table = evaluate(features, methods="am", options=options, **settings)
            own = ([time.perf_counter(), time.process_time()] - start) / given.episodes
            times = (f"{each:.3f}" for each in own)
            row(shots, queries, stride or "default", *times, f"{table['accuracy'][0]:.2f}")


def main():
    parts = {"cached": cached, "first-screen": first_screen, "guesses": guesses, "am": am}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*parts])
    parser.add_argument("--images", default=str(DATA / "cub200_2010"))
    parser.add_argument("--features", default=DATA / "features/mini-small-novel.npz")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--text-backbone", default=TEXT_BACKBONE, help="empty for none")
    parser.add_argument("--names-backbone", default=NAMES_BACKBONE, help="empty for none")
    parser.add_argument("--piles", type=int, nargs="+", default=[10_000, 100_000])
    sizes = {"photos": 250, "guessed": 50_000, "episodes": 200, "steps": 1000, "rounds": 3}
    for name, size in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=size)
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        cache = os.environ.get("FEWSHOT_CACHE", str(Path(scratch, "cache")))
        with patch.dict(os.environ, FEWSHOT_CACHE=cache):
            for part in given.parts:
                parts[part](given, Path(scratch))


if __name__ == "__main__":
    main()
