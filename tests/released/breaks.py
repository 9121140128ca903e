"""How today's description of something falls short of the released one. Each function returns a list of sentences.

Additions are no breaks, unless callers now have to give them.
"""

POSITIONAL = ("positional only", "positional")
VARIADIC = ("*", "**")


def is_required(parameter):
    return len(parameter) == 1 and parameter[0] not in VARIADIC


def setting_breaks(released, today):
    """For parameters, arguments or options, as {name: [kind] or [kind, default]}."""
    breaks = []
    for name, before in released.items():
        if name not in today:
            breaks.append(f"{name} is gone")
        elif today[name][: len(before)] != before:  # a required one may gain a default
            breaks.append(f"{name} was {before} and is {today[name]}")
    added = [name for name in today if name not in released]
    return breaks + [f"{name} is new and required" for name in added if is_required(today[name])]


def positional_names(parameters):
    return [name for name, (kind, *_) in parameters.items() if kind in POSITIONAL]


def parameter_breaks(released, today):
    # The name of *arguments is nothing that a caller can use.
    released, today = (
        {kind if kind in VARIADIC else name: [kind, *default] for name, (kind, *default) in parameters.items()}
        for parameters in (released, today)
    )
    breaks = setting_breaks(released, today)
    before = positional_names(released)
    now = positional_names(today)
    if now[: len(before)] != before:
        breaks.append(f"the positional parameters were {before} and are {now}")
    return breaks


def missing(released, today, what):
    return [f"{what} {name} is gone" for name in released if name not in today]


def function_breaks(released, today):
    breaks = parameter_breaks(released["parameters"], today["parameters"])
    return breaks + missing(released["returns"], today["returns"], "the result")


def class_breaks(released, today):
    """A part that the released description lacks is not held."""
    breaks = parameter_breaks(released["parameters"], today["parameters"]) if "parameters" in released else []
    fields = released.get("fields", [])
    if [name for name in today["fields"] if name in fields] != fields:
        breaks.append(f"the fields were {fields} and are {today['fields']}")
    for field, paths in released.get("holds", {}).items():
        breaks += missing(paths, today["holds"].get(field, []), f"in {field}, the class")
    breaks += missing(released.get("properties", []), today["properties"] + today["fields"], "the property")
    for name, parameters in released.get("methods", {}).items():
        if name in today["methods"]:
            breaks += [f"{name}(): {text}" for text in parameter_breaks(parameters, today["methods"][name])]
        else:
            breaks.append(f"the method {name} is gone")
    return breaks


def command_breaks(released, today):
    released_arguments, todays_arguments = (
        {f"argument {place}": argument for place, argument in enumerate(command["arguments"], 1)}
        for command in (released, today)
    )
    breaks = setting_breaks(released_arguments, todays_arguments)
    return breaks + setting_breaks(released["options"], today["options"])


def output_breaks(released, today):
    """For what a command printed with --json, and how it exited."""
    breaks = [
        f"the {part} was {released[part]} and is {today[part]}"
        for part in ("verdict", "exit code")
        if today[part] != released[part]
    ]
    for place, keys in released["keys"].items():
        breaks += missing(keys, today["keys"].get(place, []), f"in {place}, the key")
    return breaks
