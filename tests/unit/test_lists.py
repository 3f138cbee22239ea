import random

import pytest

from comfyui_tag.nodes.prompt.number_lists import parse_numbers


def parse_values(text):
    return parse_numbers("values", text, 0, 5, "numbers from 0 to 5")


@pytest.mark.parametrize(
    "text",
    [
        "1.1, 1.25, 2",
        "1.1,1.25,2",
        "1.1 1.25\t2",
        "1.1; 1.25; 2;",
        "1.1\r\n1.25\r\n\r\n2\r\n",
        " [1.1, 1.25, 2.0,] ",
        "1.10,, +1.25 , 2., 1.1",
        "1.1\u00a01.25\uff0c\uff12",
        "1.1\u30011.25\u30012",
    ],
)
def test_typed_formats_give_the_same_numbers(text):
    assert parse_values(text) == [1.1, 1.25, 2]


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_of_separators(seed):
    generator = random.Random(seed)
    numbers = [value / 100 for value in generator.sample(range(500), 64)]
    separators = [",", ", ", " ", ";", " ; ", "\n"]
    text = "".join(f"{number}{generator.choice(separators)}" for number in numbers)
    assert parse_values(text) == numbers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,5", "ambiguous: a comma in '1,5'"),
        ("1,1; 1,2", "ambiguous"),
        ("1,1, 1,2", "ambiguous"),
        ("1,05,1,1", "ambiguous"),
        ("1,1,1,2,1,3", "ambiguous: a comma in '1,1,1,2,1,3'"),
        ("1,2,1,3", "ambiguous"),
        ("0,5,1,1,5", "ambiguous"),
        ("0,98,1", "ambiguous"),
        ("1.5 1,1,2", "ambiguous"),
        ("1.1 - 1.3", "must hold numbers from 0 to 5, but holds '-'"),
        ("1.1.2", "holds '1.1.2'"),
        ("nan", "holds 'nan'"),
        ("1e999", "holds '1e999'"),
        ("1, 6", "holds '6'"),
        ("1 " * 65, "has 65 numbers; the maximum is 64"),
    ],
)
def test_error_names_the_cause(text, message):
    with pytest.raises(ValueError, match=f"^values .*{message}"):
        parse_values(text)


def test_commas_between_integers():
    assert parse_values("1,2,3") == [1, 2, 3]
    assert parse_values("3,2,1,0") == [3, 2, 1, 0]
    assert parse_values("1, 1, 1, 2, 1, 3") == [1, 2, 3]
    assert parse_numbers("steps", "1,5", 1, 5, "whole numbers", integers=True) == [1, 5]
    with pytest.raises(ValueError, match="whole numbers"):
        parse_numbers("steps", "1.5", 1, 5, "whole numbers", integers=True)
