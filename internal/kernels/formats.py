"""Runs in each new Python kernel. It gives data frames a form as a table, and dicts and lists a form as JSON."""

import json
from typing import Any

MAX_CELLS = 100_000


def as_table(frame: Any) -> dict[str, Any]:
    head = frame.head(MAX_CELLS // max(1, len(frame.columns)))
    if any(head.index.names):  # A named index is data, such as the keys of a groupby.
        head = head.reset_index(allow_duplicates=True)
    columns = {
        str(name): json.loads(
            values.to_json(orient="values", date_format="iso", double_precision=15, default_handler=str)
        )
        for name, values in head.items()
    }
    return {"table": columns, "table_rows": len(frame)}


def as_json(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError):
        return None


def register() -> None:
    from IPython.core.formatters import JSONFormatter
    from IPython.core.getipython import get_ipython

    shell: Any = get_ipython()
    shell.colors = "nocolor"
    display = shell.display_formatter
    tables: Any = JSONFormatter(parent=display, print_method="_repr_table_")
    display.formatters["application/vnd.rouse.table+json"] = tables
    # By name, so that pandas is not imported until the code wants it.
    for module in ("pandas", "pandas.core.frame"):
        tables.for_type_by_name(module, "DataFrame", as_table)
    for kind in (dict, list):
        display.formatters["application/json"].for_type(kind, as_json)


register()
