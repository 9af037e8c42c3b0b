"""Learning from a table as it comes: formulas, dates, special codes, ordered categories, ids and leaks."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import rulec
from rulec.api.options import Request
from rulec.api.training import read_task, train
from rulec.learners.registry import METHODS
from rulec.tables.labels import as_labels, event_position
from rulec.tables.order import order_by_numbers
from rulec.tables.screening import apparent_codes
from rulec_runtime.ir import Kind, Members

pytestmark = pytest.mark.filterwarnings("ignore::rulec.RulecWarning")
DERIVE = {"ratio": "debt / income", "age": "years(born, applied)"}
QUICK = {"refine": {"effort": 0.1}, "points": {"max_total_conditions": 6}, "hill-climb": {"max_trees": 10}}


def applications(rows=900, seed=0):
    random = np.random.default_rng(seed)
    applied = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 400, rows), "D")
    table = pd.DataFrame(
        {
            "applied": applied,
            "born": applied - pd.to_timedelta(random.integers(19 * 366, 70 * 365, rows), "D"),
            "income": random.integers(10, 90, rows) * 100,
            "bureau": random.choice([-1, -9, *range(500, 800, 30)], rows),
        }
    )
    table["debt"] = (table["income"] * random.random(rows)).round()
    is_risky = (table["bureau"] == -1) | (table["debt"] / table["income"] > 0.8) | table["bureau"].between(0, 510)
    return table.assign(bad=(random.random(rows) < np.where(is_risky, 0.95, 0.03)).astype(int))


def risk(program, **cells):
    row = {"applied": "2023-06-01", "born": "1980-01-01", "income": 5000, "debt": 1000, "bureau": 700} | cells
    return program.predict(pd.DataFrame([row]))[0]


def task_of(X, y="bad", **options):
    return read_task(Request.of(X, y, **options))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_from_the_raw_table(method):
    table = applications()
    run = train(Request.of(table, "bad", method=method, derive=DERIVE, split_by="applied", **QUICK.get(method, {})))
    program = rulec.parse(rulec.dumps(run.program))
    assert [feature.name for feature in program.features] == ["applied", "born", "income", "bureau", "debt"]
    assert program.variables["bureau"].codes == (-9, -1)
    later = applications(seed=1).assign(debt=lambda rows: rows["income"] / 5)
    flagged = [program.predict(later.assign(bureau=value)).mean() for value in (-1, -9, 500, 700)]
    assert [share > 0.5 for share in flagged] == [True, False, True, False]
    assert risk(program, debt=950, income=1000) == 1
    assert "latest by applied" in run.summary()
    assert table["applied"][run.held_out_rows].min() > table["applied"][~run.held_out_rows].max()
    assert abs(run.held_out_rows.mean() - 0.2) < 0.01


@pytest.mark.parametrize("method", ["refine", "points"])
def test_a_code_is_outside_a_direction_and_has_its_own_reason(method):
    program = rulec.learn(
        applications(),
        "bad",
        method=method,
        derive=DERIVE,
        special={"bureau": {-1: "No credit file", -9: None}},
        decreasing="bureau",
        reasons={"bureau": "Low score", "ratio": "High debt"},
        **QUICK[method],
    )
    assert [risk(program, bureau=code) for code in (-1, -9, 500, 700)] == [1, 0, 1, 0]
    row = applications().head(1).assign(bureau=-1, debt=0)
    assert rulec.predict(program, row).filter(regex="^reason(_1)?$").iloc[0, 0] == "No credit file"


@pytest.mark.parametrize("method", ["refine", "stel"])
@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.heavy
def test_a_model_may_take_derived_values(method, from_file, tmp_path):
    table = applications()
    inputs = pd.DataFrame({"ratio": table["debt"] / table["income"], "bureau": table["bureau"]})
    model = RandomForestClassifier(10, max_depth=5, random_state=0).fit(inputs, table["bad"])
    table.to_csv(path := tmp_path / "t.csv", index=False)
    options = {"derive": DERIVE, "special": {"bureau": [-1, -9]}, **QUICK.get(method, {})}
    run = train(Request.of(path if from_file else table, "bad", model=model, method=method, **options))
    assert (run.program.predict(table) == model.predict(inputs)).mean() > 0.97
    assert "fidelity" in run.summary()


def test_a_derived_value_may_stand_beside_the_columns_of_a_model():
    table = applications()
    model = LogisticRegression().fit(table[["debt", "income"]], table["bad"])
    program = rulec.learn(table, "bad", model=model, fit_to="labels", derive=DERIVE, method="tree")
    assert "ratio" in [feature.name for feature in program.tested]


@pytest.mark.heavy
def test_a_ban_and_a_direction_reach_what_is_derived():
    table = applications()
    derive = DERIVE | {"percent": "100 * ratio"}
    program = rulec.learn(table, "bad", derive=derive, ban=["debt", "born"], effort=0.1)
    assert {feature.name for feature in program.tested} <= {"bureau", "income"}
    program = rulec.learn(table, "bad", derive=DERIVE, decreasing="debt", effort=0.1)
    assert risk(program, debt=4900) <= risk(program, debt=100)
    with pytest.raises(rulec.RulecError, match="would break"):
        rulec.learn(table, "bad", derive={"gap": "abs(debt - 2000)"}, increasing="debt")


def test_an_ignored_column_serves_only_its_formulas():
    task = task_of(applications(), derive=DERIVE, ignore=["debt", "income"])
    assert list(task.table) == ["bureau", "ratio", "age"]


@pytest.mark.parametrize("method", ["refine", "points"])
@pytest.mark.heavy
def test_retraining_keeps_formulas_codes_the_split_and_decisions(method, tmp_path):
    for seed, name in enumerate(["old.csv", "new.csv"]):
        applications(seed=seed).to_csv(tmp_path / name, index=False, date_format="%d/%m/%Y")
    options = {"derive": DERIVE, "special": {"bureau": {-1: "No file", -9: None}}, "split_by": "applied"}
    first = rulec.learn(tmp_path / "old.csv", "bad", method=method, holdout=0.2, **options, **QUICK[method])
    policy = 'decide action\n  young: if age < 25 then "refer"\n  default: else "accept"\n'
    first = rulec.parse(rulec.dumps(first) + policy)
    second = rulec.learn(tmp_path / "new.csv", start_from=first, holdout=0.2)
    assert (second.lets, second.features) == (first.lets, first.features)
    [young] = second.decisions[0].rules
    assert (young.tests, young.outcome) == (first.decisions[0].rules[0].tests, "refer")
    assert young.rows + second.decisions[0].default.rows == dict(second.made)["rows"][0]
    assert dict(second.made)["split_by"] == ("applied",)
    assert second.variables["born"].format.date == "%d/%m/%Y"
    assert {rule.tests for rule in first.rules} & {rule.tests for rule in second.rules}
    assert rulec.predict(second, tmp_path / "new.csv").equals(rulec.predict(second, applications(seed=1)))


@pytest.mark.heavy
def test_retraining_says_when_a_decision_has_moved():
    table = applications()
    first = rulec.learn(table, "bad", derive=DERIVE, effort=0.1)
    policy = 'decide action\n  no: if prediction in {1} then "decline"\n  default: else "accept"\n'
    later = table.assign(bad=table["bad"].mask(table["bureau"] > 700, 1))
    with pytest.warns(rulec.RulecWarning, match=r"decision 'action': \"decline\" from 3\d.\d% to [45]\d"):
        rulec.learn(later, start_from=rulec.parse(rulec.dumps(first) + policy))


@pytest.mark.parametrize(
    "test", ["bureau in {-1}", "bureau <= 540", "(bureau <= 540 or in {-1})", "(bureau <= 540 or missing)"]
)
def test_a_pinned_test_on_a_column_with_codes_stays_as_it_is(test):
    head = "rules 3\nfeature bureau number special -9, -1\ntarget bad class 0, 1\n"
    pin = rulec.parse(f"{head}list main\n  mine: if {test} then 1\n  default: else 0\n")
    table = applications()
    first = rulec.learn(table, "bad", pin=pin, effort=0.1).rules[0]
    assert (first.tests, first.rows) == (pin.rules[0].tests, pin.predict(table).sum())


def test_dates_read_alike_from_every_kind_of_table(tmp_path):
    table = applications(60)
    table.to_csv(tmp_path / "iso.csv", index=False)
    table.to_csv(tmp_path / "us.csv", index=False, date_format="%m/%d/%Y")
    table.to_csv(tmp_path / "words.csv", index=False, date_format="%d %b %Y")
    table.rename(columns=str.upper).to_csv(tmp_path / "capitals.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    table.to_excel(tmp_path / "t.xlsx", index=False)
    as_objects = table.assign(born=table["born"].dt.date)
    expected = (table["applied"] - table["born"]).dt.days.tolist()
    for X in [table, as_objects, pd.read_csv(tmp_path / "us.csv"), *tmp_path.iterdir()]:
        task = task_of(X, derive={"span": "days(born, applied)"})
        assert task.table["span"].tolist() == expected
        assert [feature.kind for feature in task.features[:2]] == [Kind.DATE] * 2


@pytest.mark.parametrize("zone", ["Europe/Berlin", "-05:00"])
def test_a_time_is_read_on_the_clock_of_its_own_zone(zone, tmp_path):
    table = pd.DataFrame(
        {"at": pd.to_datetime(["2024-01-31 23:30", "2024-07-01 00:15"]).tz_localize(zone), "bad": [0, 1]}
    )
    table.to_parquet(tmp_path / "t.parquet")
    table.to_csv(tmp_path / "t.csv", index=False)
    for X in [table, pytest.importorskip("polars").from_pandas(table), *tmp_path.iterdir()]:
        assert task_of(X, derive={"h": "hour(at)"}).table["h"].tolist() == [23, 0]


def test_where_day_and_month_could_be_swapped_the_format_is_asked_for_and_recorded(tmp_path):
    (path := tmp_path / "t.csv").write_text("at,bad\n" + "03/04/2024 09:30,0\n05/06/2024 23:10,1\n" * 30)
    derive = {"m": "month(at)", "h": "hour(at)"}
    with pytest.raises(rulec.RulecError, match=r"row 2.*--date-format '%d/%m/%Y %H:%M' for 03 April 2024, or"):
        rulec.learn(path, "bad", derive=derive)
    program = rulec.learn(path, "bad", derive=derive, date_format="%d/%m/%Y", method="tree")
    assert (program.features[0].kind, program.features[0].format.date) == (Kind.TIMESTAMP, "%d/%m/%Y %H:%M")
    assert rulec.predict(program, path)["prediction"].tolist() == [0, 1] * 30


@pytest.mark.parametrize("cell", ["31/02/2024", "soon", "31/01/65"])
def test_a_cell_that_is_no_date_is_named(cell, tmp_path):
    (path := tmp_path / "t.csv").write_text("at,bad\n" + "23/04/2024,0\n" * 3 + f"{cell},1\n")
    with pytest.raises(rulec.RulecError, match=f"row 5: '{cell}' is not a date like 31/01/2024"):
        task_of(path, derive={"m": "month(at)"})
    assert np.isnan(task_of(path, derive={"m": "month(at)"}, missing=[cell]).table["m"][-1])


def test_a_date_that_is_left_out_shows_its_formula(tmp_path):
    applications(60).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.warns(rulec.RulecWarning, match=r"--derive 'age = years\(born, applied\)'"):
        task_of(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derive": {"r": "dept / income"}}, "did you mean"),
        ({"derive": {"r": "born + 1"}}, "date"),
        ({"derive": {"r": "bad + 1"}}, "bad"),
        ({"derive": {"debt": "income + 1"}}, "debt"),
        ({"derive": {"bad": "income + 1"}}, "is the target"),
        ({"derive": ["debt / income"]}, "such as 'ratio = debt / income'"),
        ({"derive": {"r": len}}, "as text"),
        ({"special": {"buro": [-1]}}, "did you mean 'bureau'"),
        ({"special": {"bureau": ["none"]}}, "is a number"),
        ({"ordered": {"bureau": [1, 2]}}, "for categories"),
        ({"split_by": "aplied"}, "no column"),
        ({"value": "bureau", "method": "tree"}, "takes no value"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(rulec.RulecError, match=message):
        rulec.learn(applications(60), "bad", **options)


RANDOM = np.random.default_rng(0)
SCORES, COUNTS = RANDOM.normal(680, 60, 2000).round().clip(300, 850), RANDOM.poisson(1.3, 2000)
AMOUNTS = RANDOM.lognormal(8, 1, 2000).round(-2)


@pytest.mark.parametrize(
    ("amounts", "spikes", "codes"),
    [
        (SCORES, [-1], [-1]),
        (SCORES, [-9, -8, -7, 9999], [-9, -8, -7, 9999]),
        (SCORES, [999], [999]),
        (COUNTS, [-9], [-9]),
        (COUNTS, [96, 98], [96, 98]),
        (AMOUNTS, [-1], [-1]),
        (SCORES - 680, [-9999], [-9999]),
        (SCORES, [0], []),
        (SCORES - 680, [-1, -9, -99], []),
        (COUNTS - 2, [], []),
        (np.minimum(AMOUNTS, 9999), [], []),
        (np.minimum(SCORES // 8, 99), [], []),
        (RANDOM.choice([19, 49, 99, 199, 249], 2000), [999], []),
        (RANDOM.choice([0, 1], 2000), [-1], []),
    ],
)
def test_codes_are_told_from_zeros_caps_prices_and_negative_amounts(amounts, spikes, codes):
    assert apparent_codes(np.append(amounts, np.repeat(spikes, 100)).astype(float)) == codes


def test_found_codes_are_announced_and_can_be_declined():
    with pytest.warns(rulec.RulecWarning, match="special codes, not as amounts: -9, -1 in 'bureau'"):
        task_of(applications())
    assert task_of(applications(), special="bureau=-1:No file").table.features[1].codes == (-1, -9)
    assert task_of(applications(), special=["bureau=-1", "none"]).table.features[1].codes == (-1,)
    for special in (False, "none", "bureau=", {"bureau": []}):
        assert not any(feature.special for feature in task_of(applications(), special=special).features)


@pytest.mark.parametrize(
    "order",
    [
        ("95-99", "645-649", "650-654", "1000-1004"),
        ("< 1 year", "1 year", "2 years", "9 years", "10+ years"),
        ("6 months", "1 year", "18 months"),
        ("under $5,000", "$5,000 to $9,999", "$10k-20k", "$20,000 or more"),
        ("(-inf, 0.5]", "(0.5, 10]", "(10, inf]"),
        ("<0", "0<=X<200", ">=200"),
        ("1", "2", "3", "4+"),
    ],
)
def test_text_is_ordered_by_its_numbers(order):
    assert order_by_numbers([*sorted(order), "n/a"]) == order


@pytest.mark.parametrize(
    "levels", [("A11", "A12", "A14"), ("01", "02", "03"), ("1-9", "5-20", "30-40"), ("1-2", "3-4", "5-6", "other")]
)
def test_other_text_has_no_order(levels):
    assert not order_by_numbers(levels)


def test_a_list_keeps_to_the_order_of_a_category():
    random, order = np.random.default_rng(0), ["S", "M", "L", "XL"]
    rank = random.integers(0, 4, 900)
    table = pd.DataFrame(
        {"size": np.array(order)[rank], "bad": random.random(900) < np.array([0.1, 0.5, 0.2, 0.7])[rank]}
    )
    program = rulec.learn(table, "bad", ordered={"size": order}, increasing="size", effort=0.1)
    assert program.features[0].order == tuple(order)
    assert all(isinstance(test, Members) for rule in program.rules for test in rule.tests)
    risks = program.predict_proba(pd.DataFrame({"size": order}))[:, 1]
    assert (np.diff(risks) >= 0).all() and risks[0] < risks[-1]


def test_a_running_id_is_left_out_but_not_a_measurement():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "txn": random.permutation(1000)[:400] + 5_000_000,
            "loanId": np.cumsum(random.integers(1, 10**6, 400)),
            "balance": random.choice(10**7, 400, replace=False),
            "bad": random.random(400) < 0.3,
        }
    )
    assert list(task_of(table).table) == ["balance"]
    assert list(task_of(table, derive={"n": "txn"}).table) == ["balance", "n"]


@pytest.mark.parametrize("method", ["refine", "points"])
def test_a_blank_fares_no_better_than_average_although_the_codes_are_safe(method):
    table = applications().replace({"bureau": {-1: 500}})
    program = rulec.learn(table, "bad", method=method, derive=DERIVE, **QUICK[method])
    assert program.predict_proba(table.assign(bureau=np.nan))[:, 1].mean() > 0.85 * table["bad"].mean()


def test_scoring_counts_the_blanks_that_learning_never_saw():
    table = applications()
    program = rulec.learn(table, "bad", derive=DERIVE, method="tree")
    later = table.head(5).assign(bureau=[None, None, -1, 600, 600], income=[1, 1, 1, 1, 0])
    with pytest.warns(rulec.RulecWarning, match="never saw missing.*'bureau' in 2 rows;.* 'ratio' in 1 row"):
        rulec.predict(program, later)


def test_a_likely_leak_is_named_in_a_warning_and_in_the_file():
    table = applications()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        honest = rulec.learn(table, "bad", method="tree")
        calls = np.random.default_rng(0).poisson(np.where(table["bad"], 5, 0.01))
        leaky = rulec.learn(table.assign(calls=calls), "bad", method="tree")
    assert not honest.notes
    assert [str(warning.message) for warning in said if "leak" in str(warning.message)] == list(leaky.notes)
    assert "'calls' alone has an AUC" in leaky.notes[0]


@pytest.mark.parametrize(
    ("event", "other", "share"),
    [
        ("Bad", "Good", 0.55),
        (1, 0, 0.6),
        ("not paid", "paid", 0.55),
        ("fraud", "no fraud", 0.5),
        ("Good", "Bad", 0.1),
        (2, 1, 0.4),
    ],
)
def test_the_event_is_the_rare_class_or_else_the_one_so_named(event, other, share):
    labels = as_labels([event] * round(100 * share) + [other] * round(100 - 100 * share))
    assert labels.target.classes[event_position(labels)] == event


@pytest.mark.parametrize(
    "pattern", ["%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S UTC", "%d/%m/%Y %H:%M:%S.%f", "%d.%m.%Y, %H:%M"]
)
def test_the_timestamps_of_database_exports_are_read(pattern):
    table = applications(60)[["applied", "bad"]]
    times = table["applied"] + pd.Timedelta(hours=14, minutes=5)
    task = task_of(table.assign(applied=times.dt.strftime(pattern)), derive={"h": "hour(applied)"})
    assert (task.rows["applied"] == times).all()


def test_dates_that_are_numbers_need_their_format_in_a_frame_too():
    table = applications(60)
    digits = table.assign(**{name: table[name].dt.strftime("%Y%m%d").astype(int) for name in ("born", "applied")})
    table.loc[0, "born"], digits.loc[0, "born"] = pd.NaT, np.nan
    with pytest.raises(rulec.RulecError, match="--date-format '%Y%m%d'"):
        task_of(digits, derive=DERIVE)
    ages = task_of(digits, derive=DERIVE, date_format="%Y%m%d").table["age"]
    np.testing.assert_array_equal(ages, task_of(table, derive=DERIVE).table["age"])


def test_a_birth_in_65_is_not_put_in_2065():
    table = pd.DataFrame({"born": ["31-JAN-85", "01-FEB-01", "13-MAY-65"], "bad": [0, 1, 0]})
    options = {"derive": {"age": 'years(born, "2025-01-01")'}}
    with pytest.raises(rulec.RulecError, match="date_format='%d-%b-%y'"):
        task_of(table, **options)
    assert task_of(table[:2], date_format="%d-%b-%y", **options).table["age"].tolist() == [39, 23]
    with pytest.raises(rulec.RulecError, match="row 2: '13-MAY-65' could be in either century"):
        task_of(table, date_format="%d-%b-%y", **options)


def test_a_ban_holds_in_any_letter_case():
    program = rulec.learn(applications(), "bad", derive=DERIVE, ban=["BUREAU", "Debt"], effort=0.1)
    assert not {"bureau", "debt"} & {feature.name for feature in program.inputs}


def test_a_direction_leaves_out_the_codes_of_a_column_that_a_model_takes():
    table = applications()[["bureau", "income", "bad"]]
    model = RandomForestClassifier(5, max_depth=4, random_state=0).fit(table[["bureau", "income"]], table["bad"])
    program = rulec.learn(table, "bad", model=model, decreasing=["bureau"], effort=0.1)
    assert [risk(program, bureau=value) for value in (-1, -9, 500, 700)] == [1, 0, 1, 0]


@pytest.fixture
def parts(tmp_path):
    table = applications().drop(columns=["applied", "born"])
    table["job"] = np.resize(["< 1 year", "2 years", "10+ years", "n/a"], len(table))
    for number in range(2):
        table[300 * number : 300 + 600 * number].to_csv(tmp_path / f"{number}.csv", index=False)
    return table


def test_codes_and_orders_are_found_part_by_part(parts, tmp_path):
    with pytest.warns(rulec.RulecWarning) as caught:
        program = rulec.learn(tmp_path, "bad", method="merge", n_jobs=1)
    assert ["-9, -1 in 'bureau'" in str(warning.message) for warning in caught] == [True]
    assert program.variables["bureau"].codes == (-9, -1)
    assert program.variables["job"].order == ("< 1 year", "2 years", "10+ years")
    flagged = [program.predict(parts.assign(bureau=value, debt=parts["income"] / 5)).mean() for value in (-1, -9, 500)]
    assert [share > 0.5 for share in flagged] == [True, False, True]


@pytest.mark.parametrize("options", [{}, {"method": "points", "max_total_conditions": 4}, {"max_flagged": 0.05}])
def test_a_folder_gives_the_rules_of_one_table_where_merging_would_lose_the_risk(parts, tmp_path, options):
    options = QUICK["refine"] | options if "method" not in options else options
    parts.to_csv(tmp_path / "_whole.csv", index=False)
    assert rulec.learn(tmp_path, "bad", **options) == rulec.learn(tmp_path / "_whole.csv", "bad", **options)


def test_files_that_are_read_as_one_table_agree_on_the_kinds(saved, tmp_path):
    saved("late,code,x,bad\n" + "".join(f",{n % 2},{n}.5,{n % 2}\n" for n in range(20)), "0.csv")
    saved("late,code,x,bad\n" + "web,A,1,1\nshop,B,2,0\n" * 5, "1.csv")
    kinds = {feature.name: feature.kind for feature in task_of(tmp_path).features}
    assert kinds == {"late": Kind.CATEGORY, "code": Kind.CATEGORY, "x": Kind.NUMBER}
    saved("late,code,x,bad\nweb,A,?,1\n", "2.csv")
    with pytest.raises(rulec.RulecError, match=r"'\?' is not a number"):
        task_of(tmp_path)


def test_the_numbered_classes_of_a_model_are_matched_by_the_rows_of_a_part(parts, tmp_path):
    for path in tmp_path.glob("*.csv"):
        table = pd.read_csv(path)
        table.assign(bad=np.where(table["bad"], "bad", "good")).to_csv(path, index=False)
    model = RandomForestClassifier(5, max_depth=4, random_state=0).fit(parts[["bureau"]], parts["bad"])
    program = rulec.learn(tmp_path, "bad", model=model, method="merge", n_jobs=1)
    assert program.predict({"bureau": [-1, 700]}).tolist() == ["bad", "good"]


@pytest.mark.parametrize("label", ["Total", 60])
def test_a_row_of_totals_in_a_frame_is_refused(label):
    table = applications(60)
    totals = table.select_dtypes("number").sum().to_frame(label).T
    with pytest.raises(rulec.RulecError, match="last row holds the sums"):
        task_of(pd.concat([table, totals]))
    assert task_of(table.rename(index={59: "Total"})).table.row_count == 60


@pytest.mark.parametrize("pattern", ["%Y-%m", "%b-%Y"])
def test_dates_may_be_months(pattern):
    table = applications(200).assign(applied=lambda rows: rows["applied"].dt.strftime(pattern))
    program = rulec.learn(table, "bad", method="tree", derive=DERIVE)
    assert rulec.parse(rulec.dumps(program)).variables["applied"].format.date == pattern


def test_a_day_that_stands_for_no_date_is_missing_unless_it_lies_among_the_dates():
    table = applications(200).assign(born=lambda rows: rows["born"].dt.strftime("%d/%m/%Y"))
    table.loc[:3, "born"] = ["31/12/9999", "01/01/1900", "01/01/1970", "01/01/0001"]
    with pytest.warns(rulec.RulecWarning, match="no date: 0001-01-01, 1900-01-01, 9999-12-31 in 'born'"):
        ages = task_of(table, derive=DERIVE).table["age"]
    assert np.flatnonzero(np.isnan(ages)).tolist() == [0, 1, 3]
    assert not np.isnan(task_of(table, derive=DERIVE, special={"born": []}).table["age"]).any()


def test_the_day_for_no_date_is_missing_in_generated_code():
    table = applications(200).assign(born=lambda rows: rows["born"].dt.strftime("%Y-%m-%d"))
    table.loc[table["bad"] == 1, "born"] = np.resize(["9999-12-31", "0001-01-01"], table["bad"].sum())
    program = rulec.learn(table[["born", "applied", "bad"]], "bad", method="tree", derive={"age": DERIVE["age"]})
    assert risk(program, born="9999-12-31") == 1
    assert rulec.verify(program, ["sqlite"], table).ok


def test_the_codes_of_a_grouped_table_are_judged_by_their_cases():
    grouped = applications().groupby(["bureau", "bad"], as_index=False).size()
    assert task_of(grouped, counts="size").features[0].codes == (-9, -1)


def test_retraining_finds_a_new_code_but_not_one_that_was_declined():
    table = applications().assign(months=np.resize([*range(40), 999], 900))
    first = rulec.learn(table, "bad", derive=DERIVE, special={"months": []}, max_rules=3, effort=0.1)
    assert "age" not in {let.name for let in first.needed_lets}
    later = table.assign(bureau=table["bureau"].mask(table.index % 9 == 0, 9999)).drop(columns="born")
    second = rulec.learn(later, start_from=first)
    assert (second.variables["bureau"].codes, second.variables["months"].codes) == ((-9, -1, 9999), ())
    assert dict(second.made)["no_codes"] == ("months",)


def test_the_format_of_dates_may_be_given_when_a_frame_is_scored():
    program = rulec.parse(
        'rules 3\nfeature day date format "%d/%m/%Y"\ntarget y class 0, 1\nlet m = month(day)\n'
        "list main\n  r1: if m <= 3 then 1\n  default: else 0\n"
    )
    frame = pd.DataFrame({"day": ["03/04/2024"]})
    assert rulec.predict(program, frame)["prediction"].tolist() == [0]
    assert rulec.predict(program, frame, date_format="%m/%d/%Y")["prediction"].tolist() == [1]


def test_the_rules_spell_a_column_as_the_file_does(tmp_path):
    table = applications(200).rename(columns={"debt": "Total Debt", "bureau": "BUREAU", "applied": "Applied"})
    table.to_csv(tmp_path / "t.csv", index=False)
    options = {"derive": {"ratio": "`total debt` / income"}, "special": {"bureau": [-1]}, "split_by": "applied"}
    program = rulec.learn(tmp_path / "t.csv", "bad", method="tree", holdout=0.2, **options)
    assert [feature.name for feature in program.features] == ["Applied", "income", "BUREAU", "Total Debt"]
    assert len(program.predict(table)) == 200


@pytest.mark.parametrize("form", ["text categories", "periods", "period categories"])
def test_dates_may_be_categories_or_periods(form):
    table = applications(200)
    born = table["born"].dt.strftime("%d/%m/%Y") if form == "text categories" else table["born"].dt.to_period("D")
    held = table.assign(born=born if form == "periods" else born.astype("category"))
    held.loc[0, "born"] = table.loc[0, "born"] = None
    is_old = table["born"] < table["applied"] - pd.Timedelta(days=15_000)
    program = rulec.learn(held, is_old, derive={"age": "days(born, applied)"}, method="tree")
    assert rulec.predict(program, held)["prediction"].tolist() == is_old.tolist()


def test_a_number_given_as_a_date_is_told_how_to_become_one():
    X = pd.DataFrame({"opened": [20240131, 20240215] * 20, "closed": [20240301, 20240420] * 20})
    with pytest.raises(rulec.RulecError, match=r"(?s)derive:1:\d+: error: days takes dates.*--date-format '%Y%m%d'"):
        rulec.learn(X, [0, 1] * 20, derive={"open_for": "days(opened, closed)"})
