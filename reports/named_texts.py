"""Public tables of text whose classes are broad, vague or lopsided, for fitting the use of names.

Each is read from a checkout of a repository on GitHub, in a folder of DATA:

    intents/      jianguoz/Few-Shot-Intent-Detection              Banking77, HWU64, ATIS
    tweeteval/    cardiffnlp/tweeteval                            emotion, sentiment
    short-texts/  rashadulrakib/short-text-clustering-enhancement AG News, snippets, Stack Overflow
    sms/          justmarkham/pycon-2016-tutorial                 the SMS Spam Collection
"""

import numpy as np
import pandas as pd

MOST, FEWEST_A_CLASS = 1500, 6
NEWS = ["world", "sports", "business", "technology"]
SNIPPETS = ["business", "computers", "culture and arts", "education and science"]
SNIPPETS += ["engineering", "health", "politics and society", "sports"]
TAGS = (
    "wordpress oracle svn apache excel matlab visual_studio cocoa osx bash spring hibernate scala "
    "sharepoint ajax qt drupal linq haskell magento"
)
# A model wrote these. A set that has some is also made with them, as SET_described.
DESCRIPTIONS = {
    "news": {
        "world": "international news, politics, war and elections",
        "sports": "games, teams, players and scores",
        "business": "companies, markets, profits and the economy",
        "technology": "science, computers, software and the internet",
    },
    "emotion": {
        "anger": "an angry, furious or annoyed tweet",
        "joy": "a happy, cheerful or funny tweet",
        "optimism": "a hopeful or motivational tweet",
        "sadness": "a sad, depressed or gloomy tweet",
    },
    "sms": {"ham": "personal chat", "spam": "prize, offer or advert"},
}


def _lines(path):
    return path.read_text("utf-8").removesuffix("\n").split("\n")


def _intents(data, name):
    folder = data / "intents/Datasets" / name / "test"
    return _lines(folder / "seq.in"), [
        own.removeprefix("atis_") for own in _lines(folder / "label")
    ]


def _scenarios(data):
    texts, intents = _intents(data, "HWU64")
    return texts, [own.split("_")[0] for own in intents]


def _tweets(data, name):
    folder = data / "tweeteval/datasets" / name
    names = dict(line.split("\t") for line in _lines(folder / "mapping.txt"))
    codes = _lines(folder / "test_labels.txt")
    return _lines(folder / "test_text.txt"), [names[code] for code in codes]


def _tabbed(path, names=None):
    """Each line has a label, or its number from 1, and then the text."""
    labels, texts = zip(*(line.split("\t")[:2] for line in _lines(path)), strict=True)
    return texts, [names[int(own) - 1] for own in labels] if names else labels


READERS = {
    "banking": lambda data: _intents(data, "BANKING77"),
    "commands": lambda data: _intents(data, "HWU64"),
    "scenarios": _scenarios,
    "flights": lambda data: _intents(data, "ATIS"),
    "emotion": lambda data: _tweets(data, "emotion"),
    "sentiment": lambda data: _tweets(data, "sentiment"),
    "news": lambda data: _tabbed(data / "short-texts/data/agnewsdataraw-8000", NEWS),
    "snippets": lambda data: _tabbed(
        data / "short-texts/data/search_snippets/search_snippets_true_text", SNIPPETS
    ),
    "questions": lambda data: _tabbed(
        data / "short-texts/data/stackoverflow/stackoverflow_true_text", TAGS.split()
    ),
    "sms": lambda data: _tabbed(data / "sms/data/sms.tsv"),
}
SETS = [*READERS, *(f"{name}_described" for name in DESCRIPTIONS)]


def classes_of(name, data):
    """A random sample of the set's texts, by class. Those with two labels are left out."""
    plain = name.removesuffix("_described")
    texts, labels = READERS[plain](data)
    table = pd.DataFrame({"text": texts, "label": labels}).drop_duplicates("text")
    table = table.iloc[np.random.default_rng(0).permutation(len(table))[:MOST]]
    described = DESCRIPTIONS[plain] if name != plain else {}
    return {
        ", ".join(filter(None, [label, described.get(label)])): [text.encode() for text in own]
        for label, own in table.groupby("label")["text"]
        if len(own) >= FEWEST_A_CLASS and "#" not in label
    }
