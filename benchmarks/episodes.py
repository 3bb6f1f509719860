"""Whole evaluations beside another copy of this project, on quiet cores and on busy ones.

python -m benchmarks.episodes OTHER_COPY [NOVEL BASE] [--methods gs,dc]
"""

import argparse
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.measuring import DATA, header, race, row

EPISODES = {"dc": 24, "tim-gd": 80, "alpha-tim": 80, "tp-vae": 1000, "gs": 1000}
SERVER = """
import sys, fewshot
novel, base = map(fewshot.load_features, sys.argv[1:])
for line in sys.stdin:
    method, episodes = line.split()
    table = fewshot.evaluate(novel, base=base, methods=method, shots=5, episodes=int(episodes))
    print(table["accuracy"][0], flush=True)
"""
COMMANDS = ["methods", "eval --methods nonsense", "eval --shots 0", "eval absent.npz"]


@contextmanager
def evaluator(copy, files):
    """A process that stays open, so that its start is not timed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER, *files], cwd=copy, **pipes) as child:

        def accuracy(method, episodes):
            print(method, episodes, file=child.stdin, flush=True)
            return float(child.stdout.readline())

        accuracy("simpleshot", 2)
        yield accuracy


@contextmanager
def one_core_held():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def command(copy, words):
    subprocess.run([sys.executable, "-m", "fewshot", *words.split()], cwd=copy, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    for split in ("novel", "base"):
        parser.add_argument(split, nargs="?", default=DATA / f"features/mini-small-{split}.npz")
    parser.add_argument("--methods", default=",".join(EPISODES))
    given = parser.parse_args()
    copies = Path(__file__).parents[1], given.other
    files = [Path(file).resolve() for file in (given.novel, given.base)]

    header(
        *("Method", "Ours, ms", "Other, ms", "Times faster", "Our accuracy", "Its accuracy"),
        *("Our slowing when a core is held", "Its slowing"),
    )
    with evaluator(copies[0], files) as ours, evaluator(copies[1], files) as other:
        for name in given.methods.split(","):
            count = EPISODES.get(name, 400)
            runs = [partial(each, name, count) for each in (ours, other)]
            quiet, accuracies = race(*runs)
            with one_core_held():
                busy, _ = race(*runs, rounds=2)
            figures = [1000 * seconds / count for seconds in quiet] + [quiet[1] / quiet[0]]
            figures += [*accuracies, busy[0] / quiet[0], busy[1] / quiet[1]]
            row(f"`{name}`", *(f"{figure:.2f}" for figure in figures))

    header("Command", "Ours, s", "Other, s")
    for words in COMMANDS:
        seconds, _ = race(*(partial(command, copy, words) for copy in copies))
        row(f"`fewshot {words}`", *(f"{each:.2f}" for each in seconds))


if __name__ == "__main__":
    main()
