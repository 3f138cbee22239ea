"""The panels' messages in js/shared/messages.json, and their translations in locales/<language>/main.json."""

import json
import re

import pytest

from comfyui_tag.nodes.hooks.rules.base import Effect
from comfyui_tag.nodes.hooks.skip_reason import SkipReason
from tools.project import ROOT


def load_messages(locale):
    path = "js/shared/messages.json" if locale == "en" else f"locales/{locale}/main.json"
    return json.loads((ROOT / path).read_text("utf-8"))["tag"]


def flatten_messages(section, prefix=""):
    for name, value in section.items():
        if isinstance(value, dict):
            yield from flatten_messages(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def find_placeholders(text):
    return set(re.findall(r"\{(\w+)", text))


@pytest.mark.parametrize("locale", ["en", "zh"])
def test_every_report_code_has_a_message(locale):
    messages = load_messages(locale)
    assert set(messages["effect"]) == {effect.name.lower() for effect in Effect}
    placeholders = {code: find_placeholders(text) for code, text in messages["cause"].items()}
    assert placeholders == {reason.code: find_placeholders(reason.cause) for reason in SkipReason}
    assert set(messages["remedy"]) == {reason.code for reason in SkipReason}


def test_panel_offers_the_remedies_that_are_tested():
    expected = {reason.code: reason.remedy for reason in SkipReason if reason.remedy}
    assert {code: load_messages("en")["remedy"][code] for code in expected} == expected


def test_chinese_names_nodes_and_inputs_as_the_canvas_does():
    definitions = json.loads((ROOT / "locales" / "zh" / "nodeDefs.json").read_text("utf-8"))
    labels = {name: fields["name"] for node in definitions.values() for name, fields in node["inputs"].items()}
    input_names = load_messages("zh")["input"]
    assert input_names == {name: labels[name] for name in input_names}
    for key, text in flatten_messages(load_messages("zh")):
        assert not re.search(r"TAG (?!CFG)[A-Z]", text), key
        for name in set(re.findall(r"(?<![{a-z_])[a-z_]+", text)) & labels.keys():
            assert text.count(name) == text.count(labels[name]), key


def test_chinese_translates_every_message_with_its_placeholders():
    english, chinese = (dict(flatten_messages(load_messages(locale))) for locale in ("en", "zh"))
    assert chinese.keys() == english.keys()
    for key, text in chinese.items():
        assert find_placeholders(text) == find_placeholders(english[key]), key
        assert re.search(r"[\u4e00-\u9fff]", text), key


def test_every_literal_key_in_the_scripts_has_a_message():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "js").rglob("*.js"))
    keys = set(re.findall(r'translate\("([\w.]+)"', source))
    assert "compare.title" in keys
    assert keys <= dict(flatten_messages(load_messages("en"))).keys()
