"""Stack columns that are replicates or conditions of one measurement."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from biosym._errors import InputError
from biosym._tables import times
from biosym._tables.cells import Kind, fold, kind_of, parse_reading
from biosym._tables.columns import is_numeric, numeric_column
from biosym._tables.convert import convert
from biosym._tables.extent import SUMMARY
from biosym._tables.headers import REPLICATE, spread
from biosym._tables.sheet import Sheet, some
from biosym._tables.units import HOURS_PER, split_unit
from biosym._tables.wells import well_name

_NUMBERED = re.compile(
    r"(?P<stem>.*?\D)(?:[ _.#-]*(?P<number>\d\d?)|[ _.-](?P<letter>[a-hA-H])| ?\((?P<boxed>\d\d?)\))"
)
_NUMBERED_WELL = re.compile(r"well[ _]?(\d+)", re.IGNORECASE)
_DAY = re.compile(r"^(day|week) ?(\d+)$", re.IGNORECASE)
_DOSE = re.compile(r"dose|conc|log|\[|substrate", re.IGNORECASE)
_INDIVIDUAL = re.compile(
    r"sample|subject|patient|donor|animal|mouse|rat|plant|cell|strain|clone|compound|drug|culture|flask|tube|curve",
    re.IGNORECASE,
)
_SURELY_REPLICATE = re.compile(r"rep|trial|run|exp|#", re.IGNORECASE)


@dataclass
class Plan:
    """Which columns to stack, and what to say about each."""

    columns: list[str]
    # For each new column of conditions, its text for each stacked column.
    levels: dict[str, list[str]]
    # The new column that each stacked column goes to.
    targets: list[str]
    # New names for columns that stay.
    renamed: dict[str, str] = field(default_factory=dict)


def _level_name(texts: list[str], taken: list[str]) -> str:
    distinct = set(filter(None, texts))
    numbers = {reading and reading[:3] for reading in map(parse_reading, distinct)}
    if all(map(REPLICATE.fullmatch, distinct)) or numbers == {(n + 1, 0, "") for n in range(len(numbers))}:
        names = ["replicate"]
    elif len(distinct) >= 6 and all(well_name(text) or _NUMBERED_WELL.fullmatch(text) for text in distinct):
        names = ["well"]
    elif all(kind_of(text) == Kind.VALUE for text in distinct):
        unit = max(distinct, key=len).split()[-1].lstrip("0123456789.,").lower()
        is_time = (
            unit in HOURS_PER or any(map(times.is_duration, distinct)) or any(map(times.is_date, distinct))
        )
        names = ["time"] if is_time else []
    else:
        names = ["group"]
    known = {fold(name) for name in taken}
    options = [*names, "condition", *(f"condition {number}" for number in range(2, len(taken) + 3))]
    return next(name for name in options if fold(name) not in known)


def _copy_numbers(keys: list[tuple[str, ...]]) -> list[str]:
    copies: Counter[tuple[str, ...]] = Counter()
    numbers = []
    for key in keys:
        copies[key] += 1
        numbers.append(str(copies[key]))
    return numbers


def _agree(table: pd.DataFrame, families: list[list[str]]) -> bool:
    """Whether columns differ much less from each other than along the table, as replicates do."""
    within = along = 0.0
    for family in families:
        try:
            values = pd.DataFrame({name: numeric_column(table.head(5000), name)[0] for name in family})
        except InputError:
            values = (
                table[family]
                .head(5000)
                .apply(pd.to_numeric, errors="coerce")
                .replace([np.inf, -np.inf], np.nan)
            )
        within += np.nan_to_num(values.var(axis=1).mean())
        along += np.nan_to_num(values.mean(axis=1).var())
    return bool(within < 0.25 * along)


def _stem_and_number(name: str) -> tuple[str, str] | None:
    bare, unit = split_unit(name)
    bare, suffix = (name, "") if unit.isdecimal() else (bare, f" ({unit})" if unit else "")
    match = REPLICATE.fullmatch(bare) or _NUMBERED.fullmatch(bare)
    if match is None:
        return None
    number = next(text for key, text in match.groupdict().items() if key != "stem" and text)
    stem = (match["stem"] or "").rstrip(" _.:-") or ("y" if bare[0] == "y" else "")
    return stem + suffix, str(int(number)) if number.isdecimal() else str(ord(number.lower()) - ord("a") + 1)


def _replicates(
    table: pd.DataFrame, written: dict[str, str], numeric: list[str], sheet: Sheet
) -> Plan | None:
    """Columns like `rate 1, rate 2`, `rep1, rep2`, `rate, rate`, or one name over several columns."""
    filled = dict(zip(numeric, spread([written[name] for name in numeric]), strict=True))
    repeats = Counter(filled.values())
    copies = dict(zip(numeric, _copy_numbers([(text,) for text in filled.values()]), strict=True))
    families: dict[str, dict[str, str]] = {}
    for name, text in filled.items():
        parsed = (text, copies[name]) if repeats[text] > 1 and text else _stem_and_number(text)
        if parsed and not (
            text == filled[numeric[0]] and repeats[text] > 1 and len(numeric) == len(table.columns)
        ):
            families.setdefault(parsed[0], {})[name] = parsed[1]
    for stem, members in families.items():
        if stem in numeric and stem not in members and all(name.startswith(f"{stem}.") for name in members):
            # `rate, rate.1, rate.2` is how R and pandas save repeated names.
            families[stem] = {name: str(copy) for copy, name in enumerate([stem, *members], 1)}

    def is_sure(members: dict[str, str]) -> bool:
        text = filled[next(iter(members))]
        if _INDIVIDUAL.fullmatch((_stem_and_number(text) or [""])[0]):
            return True
        return bool(REPLICATE.fullmatch(text) and _SURELY_REPLICATE.search(text)) or repeats[text] > 2

    families = {
        stem: members
        for stem, members in families.items()
        if len(members) > 1
        and stem.lower() != "x"
        and (is_sure(members) or sorted(map(int, members.values())) == list(range(1, len(members) + 1)))
    }
    columns = [name for members in families.values() for name in members]
    others = [name for name in numeric if name not in columns and not SUMMARY.fullmatch(split_unit(name)[0])]
    if not families or len(columns) == len(table.columns):
        return None
    if not all(map(is_sure, families.values())) and not sheet.options.wide:
        if len(others) > 1 and numeric.index(others[-1]) > numeric.index(columns[0]):
            return None
        if not _agree(table, [list(members) for members in families.values()]):
            sheet.note(
                f"Kept {some(columns)} apart, as they differ too much for replicates; --wide stacks them."
            )
            return None
    levels = {"replicate": [number for members in families.values() for number in members.values()]}
    if len(families) > 1:
        groups = [stem for stem, members in families.items() for _ in members]
        return Plan(columns, {"group": groups} | levels, ["value"] * len(columns))
    stem = next(iter(families))
    if _INDIVIDUAL.fullmatch(stem):
        return Plan(columns, {stem: levels["replicate"]}, ["value"] * len(columns))
    return Plan(columns, levels, [f"value{stem}" if stem[:2] in ("", " (") else stem] * len(columns))


def _one_row_plan(
    table: pd.DataFrame, written: dict[str, str], numeric: list[str], sheet: Sheet
) -> Plan | None:
    written = {name: _DAY.sub(r"\2 \1", text) for name, text in written.items()}
    by_value = [name for name in numeric if kind_of(written[name]) == Kind.VALUE]
    by_well = [
        name for name in numeric if well_name(written[name]) or _NUMBERED_WELL.fullmatch(written[name])
    ]
    if len(by_value) >= 2 and len(by_value) < len(table.columns):
        columns = by_value
    elif len(by_well) >= 12 or (len(by_well) >= 6 and len({name[0] for name in by_well}) > 1):
        columns = by_well
    elif plan := _replicates(table, written, numeric, sheet):
        return plan
    elif sheet.options.wide:
        columns = [name for name in numeric if name != table.columns[0]]
    else:
        return None
    texts = [written[name] or name for name in columns]
    level = _level_name(texts, [name for name in table if name not in columns])
    if len(columns) >= 48 and all(map(str.isdecimal, texts)) and times.names_time(table.columns[0]):
        level = "well"
    corner = table.columns[0]
    is_axis = times.names_time(corner) or _DOSE.match(corner)
    if columns is by_value and is_axis and corner not in numeric and len(columns) == len(table.columns) - 1:
        # A table on its side: the corner names the values in the header, not the labels under it.
        target = str(table[corner][0]) if len(table) == 1 else "value"
        return Plan(columns, {corner: texts}, [target] * len(columns), {corner: "group"})
    return Plan(columns, {level: texts}, ["value"] * len(columns)) if columns else None


def _side_by_side(table: pd.DataFrame, levels: list[list[str]]) -> Plan | None:
    """Copies of one small table next to each other: `dose, rate, dose, rate`."""
    names = levels[-1]
    period = names.index(names[0], 1) if names[0] in names[1:] else 0
    if period < 2 or names != names[:period] * (len(names) // period) or len(set(names) - {""}) < period:
        return None
    above = levels[-2] if len(levels) > 1 else []
    titles = [next(filter(None, above[at : at + period]), "") for at in range(0, len(names), period)]
    groups = titles if len(set(titles)) == len(titles) else [str(n + 1) for n in range(len(titles))]
    return Plan(list(table.columns), {"group": [group for group in groups for _ in range(period)]}, names)


def _several_rows_plan(
    table: pd.DataFrame, levels: list[list[str]], numeric: list[str], sheet: Sheet
) -> Plan | None:
    parts = dict(zip(table.columns, zip(*levels, strict=True), strict=True))
    columns = [name for name in numeric if name != table.columns[0]]
    while columns and len(set(filter(None, parts[columns[0]]))) == 1 and not parts[columns[0]][0]:
        del columns[0]
    if not columns:
        return None
    # The first column's header names that column, and may also name the other header rows.
    corner = list(parts[table.columns[0]])
    named = [text for text in corner if text and not fold(text).startswith("rep")]
    own = next(filter(times.names_time, named), named[-1] if named else table.columns[0])
    own = table.columns[0] if own in table else own
    plan = Plan(columns, {}, ["value"] * len(columns), {table.columns[0]: own})
    staying = [own, *(name for name in table.columns[1:] if name not in columns)]
    for depth, label in enumerate(corner):
        texts = [parts[name][depth] for name in columns]
        name = _level_name(texts, [*staying, *plan.levels])
        is_words = name not in ("replicate", "well") and all(kind_of(text) == Kind.WORD for text in texts)
        is_quantity = depth == len(corner) - 1 or (len(corner) == 2 and len(set(texts)) == 1)
        if is_words and is_quantity and label in ("", own) and not sheet.options.wide:
            # Names that recur under each group, such as `mean` and `SD`, are different quantities.
            plan.targets = texts
        elif any(texts):
            plan.levels[label.removesuffix(":") if label not in ("", *staying, *plan.levels) else name] = (
                texts
            )
    return plan


def _level_column(texts: list[str], name: str, sheet: Sheet, units: dict[str, str]) -> pd.Series:
    if name == "replicate":
        texts = [
            (_stem_and_number(text) or ("", text))[1] if REPLICATE.fullmatch(text) else text for text in texts
        ]
    if name == "well":
        return pd.Series([well_name(text) or text.lower().removeprefix("well").strip(" _") for text in texts])
    try:
        column = convert(np.array(texts, dtype=object), name, sheet.options, sheet.marks)
    except times.Ambiguous as doubt:
        raise InputError(f"In the header, {doubt}") from None
    if column.unit:
        units[name] = column.unit
    return pd.Series(column.stored())


def _stack(table: pd.DataFrame, plan: Plan, sheet: Sheet) -> pd.DataFrame:
    attrs, height = table.attrs, len(table)
    table.attrs = {}
    keys = list(zip(*plan.levels.values(), strict=True)) or [()] * len(plan.columns)
    copies = _copy_numbers([(*key, target) for key, target in zip(keys, plan.targets, strict=True)])
    names = list(plan.levels)
    if set(copies) != {"1"}:
        names.append(_level_name(copies, [*names, *table.columns]))
        keys = [(*key, copy) for key, copy in zip(keys, copies, strict=True)]
    staying = [name for name in table if name not in plan.columns]
    summaries = [name for name in staying[1:] if SUMMARY.fullmatch(split_unit(name)[0])]
    if summaries:
        sheet.note(f"Left out {some(map(repr, summaries))}, beside the readings that they sum up.")
    distinct = list(dict.fromkeys(keys))
    stacked = table[[name for name in staying if name not in summaries]].take(
        np.tile(np.arange(height), len(distinct))
    )
    stacked = stacked.reset_index(drop=True).rename(columns=plan.renamed)
    for kept in attrs.values():
        kept.update({new: kept[old] for old, new in plan.renamed.items() if old in kept})

    def free(name: str) -> str:
        return free(f"{name} 2") if name in stacked else name

    for depth, name in enumerate(names):
        level = _level_column([key[depth] for key in distinct], name, sheet, attrs["units"])
        stacked[free(name)] = level.repeat(height).reset_index(drop=True)
    sources = dict(zip(zip(keys, plan.targets, strict=True), plan.columns, strict=True))
    for target in dict.fromkeys(plan.targets):
        members = [sources.get((key, target)) for key in distinct]
        name, absent = free(target), pd.Series(np.full(height, np.nan))
        stacked[name] = pd.concat([table[each] if each else absent for each in members], ignore_index=True)
        attrs["places"][name] = {k: v for each in members for k, v in attrs["places"].get(each, {}).items()}
        units = {attrs["units"].get(each, "") for each in members}
        if len(units - {""}) == 1:
            attrs["units"][name] = max(units)
    added = list(stacked.columns[len(staying) - len(summaries) :])
    sheet.note(f"Stacked {some(plan.columns, 3)} into {some(map(repr, added))}; --no-wide keeps them apart.")
    stacked.attrs = {
        key: {name: kept[name] for name in stacked if kept.get(name)} for key, kept in attrs.items()
    }
    return stacked


def make_tidy(table: pd.DataFrame, levels: list[list[str]], sheet: Sheet) -> pd.DataFrame:
    """The table with one row for each reading. `levels` are its header rows, as written."""
    if sheet.options.wide is False or len(table.columns) < 3 or not any(map(any, levels)):
        return table
    numeric = [name for name in table if table[name].dtype.kind in "if" or is_numeric(table, name)]
    plan = _side_by_side(table, levels)
    if plan is None and len(levels) > 1:
        plan = _several_rows_plan(table, levels, numeric, sheet)
    elif plan is None and numeric:
        plan = _one_row_plan(table, dict(zip(table.columns, levels[0], strict=True)), numeric, sheet)
    return table if plan is None else _stack(table, plan, sheet)
