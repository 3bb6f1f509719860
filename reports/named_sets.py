"""Cuts out the items of the sets whose classes have names, for `fewshot extract` to embed.

python -m reports.named_sets SET base|val|novel DATA -o FOLDER

DATA holds cub200_2010/, mini_imagenet/, text/clinc.csv, and in grocery/ a checkout of
github.com/marcusklasson/GroceryStoreDataset. `reports.named_texts` lists the other text sets.
FOLDER gets a folder of files for each class.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from timm.data import ImageNetInfo

from reports import named_texts

CLASSES, DRAWN, KEPT = 12, 32, 31
LOOK_ALIKES = "pepper", "potato", "tomato", "cucumber", "zucchini"
# Broad classes of CLINC's base and validation intents. A model did the grouping.
TOPICS = {
    "banking": "balance bill_due order_checks pay_bill routing account_blocked min_payment "
    "pin_change report_fraud transactions transfer",
    "credit cards": "application_status apr card_declined credit_limit credit_score "
    "improve_credit_score redeem_rewards replacement_card_duration "
    "report_lost_card",
    "travel": "book_flight book_hotel car_rental carry_on travel_notification exchange_rate "
    "flight_status lost_luggage plug_type timezone translate travel_alert "
    "travel_suggestion",
    "food": "cook_time food_last ingredient_substitution meal_suggestion recipe "
    "cancel_reservation restaurant_reviews",
    "work": "direct_deposit insurance pto_balance pto_request_status schedule_meeting "
    "taxes income next_holiday payday pto_used rollover_401k w2",
    "cars": "tire_change tire_pressure directions distance gas_type mpg schedule_maintenance",
    "small talk": "greeting what_can_i_ask_you are_you_a_bot do_you_have_pets how_old_are_you "
    "meaning_of_life tell_joke where_are_you_from who_do_you_work_for "
    "who_made_you",
    "settings": "change_ai_name change_language change_user_name change_volume reset_settings "
    "change_accent change_speed sync_device",
}


def _shard(folder, split, name_of):
    table = pd.concat(map(pd.read_parquet, sorted(folder.glob(f"{split}-*.parquet"))))
    groups = table["image"].groupby(table["label"].map(name_of).to_numpy())
    return {name: [image["bytes"] for image in images] for name, images in groups}


def _drawn(groups, count):
    random = np.random.default_rng(0)
    return {
        key: [own[at] for at in random.permutation(len(own))[:count]]
        for key, own in sorted(groups.items())
    }


def _some(classes):
    names = np.random.default_rng(0).choice(sorted(classes), CLASSES, replace=False)
    kept = np.random.default_rng(1).permutation(DRAWN)[:KEPT]
    return {name: [classes[name][at] for at in kept if at < len(classes[name])] for name in names}


def birds(data, split):
    """The validation birds, dealt in turn to val and novel."""
    classes = _shard(data / "cub200_2010", "val", lambda label: label[4:].replace("_", " "))
    return {name: classes[name] for name in sorted(classes)[split == "novel" :: 2]}


def mini(data, split):
    words = ImageNetInfo().label_name_to_description
    classes = _shard(data / "mini_imagenet", split, lambda label: words(label).split(",")[0])
    return _some(_drawn(classes, DRAWN))


def grocery(data, split):
    """Fruit is novel, and vegetables that look alike are val. Half are the set's test photos."""
    groups, kind = defaultdict(list), "Fruit" if split == "novel" else "Vegetables"
    for part in ("test", "train"):
        folder = data / "grocery/dataset" / part / kind
        for path in sorted(folder.rglob("*.jpg")):
            family = path.relative_to(folder).parts[0]
            name = path.parent.name + (f" {family}" if family in ("Apple", "Pear") else "")
            groups[name.replace("-", " ").lower(), part].append(path)
    classes = defaultdict(list)
    for (name, _), paths in _drawn(groups, DRAWN // 2).items():
        if split == "novel" or name.endswith(LOOK_ALIKES):
            classes[name] += [path.read_bytes() for path in paths]
    return _some(classes)


def clinc(data, split):
    requests = pd.read_csv(data / "text/clinc.csv", keep_default_na=False)
    groups = requests[requests["split"] == split].groupby("intent")["text"]
    return {name: [text.encode() for text in texts] for name, texts in groups}


def topics(data, split):
    """Each class is many clusters, and its name describes none of them well."""
    intents = clinc(data, "base") | clinc(data, "val")
    return {
        topic: [text for intent in own.split() for text in intents[intent]]
        for topic, own in TOPICS.items()
    }


def main(arguments=None):
    makers = {"birds": birds, "mini": mini, "clinc": clinc, "fruit": grocery, "vegetables": grocery}
    makers["topics"] = topics
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=[*makers, *named_texts.SETS])
    parser.add_argument("split", choices=["base", "val", "novel"])
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    given = parser.parse_args(arguments)
    splits = {
        "birds": ["val", "novel"],
        "fruit": ["novel"],
        "vegetables": ["val"],
    } | {name: ["val"] for name in ["topics", *named_texts.SETS]}
    if given.split not in splits.get(given.set, [given.split]):
        parser.error(f"{given.set} has no {given.split} classes")
    if given.set in makers:
        classes = makers[given.set](given.data, given.split)
    else:
        classes = named_texts.classes_of(given.set, given.data)
    suffix = "txt" if given.set in ("clinc", "topics", *named_texts.SETS) else "jpg"
    for name, contents in classes.items():
        (folder := given.output / name).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(contents):
            (folder / f"{number:02}.{suffix}").write_bytes(content)


if __name__ == "__main__":
    main()
