"""Does with each of the dashboard's queries what Grafana's Infinity data source would: fills in its variables,
calls the API with a reader's token, runs its jq program, and picks its columns."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import jq  # type: ignore[import-not-found]
from pipeline import Pipeline, reading, until

DASHBOARD = json.loads((Path(__file__).parents[2] / "examples/grafana-values.json").read_text())
START = 1_772_323_200
DEVICE, VALUE = "wt 07 & co/+", 'gearbox.oil "in" °C'
SECRET = "a-dashboards-secret"


def fill(text: str, variables: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        name, quoted = match.groups()
        return '"' + variables[name].replace('"', '\\"') + '"' if quoted else variables[name]

    return re.sub(r"\$\{(.+?)(:doublequote)?\}", value, text)


def cell(value: Any, kind: str) -> object:
    if kind == "timestamp":
        return datetime.fromisoformat(value).timestamp()
    assert isinstance(value, {"string": str, "number": int | float | None, "timestamp_epoch": int}[kind])
    return value


def rows(pipeline: Pipeline, query: Any, variables: dict[str, str]) -> list[list[object]]:
    params = {param["key"]: fill(param["value"], variables) for param in query["url_options"]["params"]}
    assert query["url"].startswith("/api/v1/") and query["parser"] == "jq-backend"
    answer = pipeline.get(query["url"].removeprefix("/api/v1"), **params)
    found = jq.all(fill(query["root_selector"], variables), answer)
    return [[cell(row[column["selector"]], column["type"]) for column in query["columns"]] for row in found]


def test_every_query_finds_what_it_selects(pipeline: Pipeline) -> None:
    pipeline.token = SECRET
    pipeline.start(config=f'[[console.token]]\nname = "grafana"\nrole = "reader"\nsecret = "{SECRET}"')
    minutes = [minute for minute in range(60) if not 20 <= minute < 30]
    readings = [reading(DEVICE, START + 60 * minute, **{VALUE: minute, "mode": "run"}) for minute in minutes]
    readings[-1]["quality"] = {"mode": "uncertain"}
    pipeline.publish("gapless/readings", readings)
    until("it has been checked", lambda: pipeline.get("/devices")["total"] == 1)

    queries = {panel["title"]: query for panel in DASHBOARD["panels"] for query in panel["targets"]}
    variables = [variable for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
    queries |= {variable["name"]: variable["query"]["infinityQuery"] for variable in variables}
    chosen = {"search": "", "device": DEVICE, "value": VALUE}
    chosen |= {"__from:date:iso": "2026-03-01T00:00:00.000Z", "__to:date:iso": "2026-03-01T00:59:30.000Z"}
    found = {name: rows(pipeline, query, chosen) for name, query in queries.items()}

    drawn = [step for step in found.pop("${value}") if step[1:] != [None] * 3]
    assert drawn == [[1000 * (START + 60 * minute), minute, minute, minute] for minute in minutes]
    assert found == {
        "device": [[DEVICE]],
        "value": [[VALUE]],
        "Latest values": [[VALUE, "59", "good", START + 59 * 60], ["mode", "run", "uncertain", START + 59 * 60]],
        "Gaps": [[START + 19 * 60, START + 30 * 60, 10, "device_silent"]],
    }
    assert {step[2] for step in rows(pipeline, queries["${value}"], chosen | {"value": "gone"})} == {None}
