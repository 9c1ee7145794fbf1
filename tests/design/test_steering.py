"""Columns that steer a fit, beside the default features and target."""

import pytest

import regcli


@pytest.fixture
def rows(table):
    return table[["a", "site", "w", "y"]]


def steering_notes(model):
    return [notice.message for notice in model.notices if notice.code == "steering"]


@pytest.mark.parametrize("columns", [{}, {"formula": "y ~ ."}])
def test_a_note_names_the_columns_that_are_no_features(rows, columns):
    model = regcli.fit(rows, cluster="site", weights="w", **columns)
    assert model["features"] == ["a"]
    assert "'w' (--weights), 'site' (--cluster)" in steering_notes(model)[0]


@pytest.mark.parametrize("columns", [{"features": "a"}, {"exclude": "w"}, {"formula": "y ~ . - w"}])
def test_the_users_own_choice_needs_no_note(rows, columns):
    assert not steering_notes(regcli.fit(rows, weights="1/w^2", **columns))


@pytest.mark.parametrize("columns", [{}, {"formula": "y ~ ."}, {"curve": "decay"}])
def test_a_column_in_a_weights_expression_is_asked_about(rows, columns):
    with pytest.raises(regcli.UsageError, match=r"'w' is part of --weights.* -x"):
        regcli.fit(rows, weights="1/w^2", **columns)


@pytest.mark.parametrize("option", [{"weights": "1/y^2"}, {"weights": "y"}, {"cluster": "y"}])
def test_the_target_does_not_move(rows, option):
    with pytest.raises(regcli.UsageError, match=r"'y', would be the target.* -y"):
        regcli.fit(rows, **option)


def test_last_labels_were_never_the_target(table):
    assert regcli.fit(table[["a", "y", "g"]], by="g")["target"] == "y"
