"""What lengthwise offers to other programs, as plain data. `surface.json` holds that of release 2cc7d12."""

import inspect
import json
import typing
from importlib import import_module
from pathlib import Path

LISTING = Path(__file__).with_name("surface.json")
MODULES = ("lengthwise", "lengthwise.pipelines", "lengthwise.serve")
REQUIRED, UNSTATED = "required", "optional"


def commands(command=None, name="lengthwise"):
    """Each command's arguments in order, and its flags by every spelling."""
    from typer.main import get_command

    from lengthwise.cli import app

    command = command or get_command(app)
    arguments, flags = [], {}
    for parameter in command.params:
        has = {"required": parameter.required, "repeatable": parameter.multiple or parameter.nargs == -1}
        traits = [trait for trait in has if has[trait]]
        if parameter.param_type_name == "argument":
            arguments.append(traits)
        else:
            traits.append("switch" if parameter.is_flag else "value")
            if parameter.envvar:
                traits.append(f"${parameter.envvar}")
            flags |= dict.fromkeys(parameter.opts + parameter.secondary_opts, traits)
    found = {name: {"arguments": arguments, "flags": flags}}
    for word, below in getattr(command, "commands", {}).items():
        found |= commands(below, f"{name} {word}")
    return found


def named(name):
    module, _, rest = name.partition(":")
    found = import_module(module)
    for part in rest.split("."):
        found = getattr(found, part)
    return found


def signature(function):
    """The names that can be given by position, and every keyword's default."""
    positional, keywords = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if (
            parameter.kind is parameter.VAR_KEYWORD
            and typing.get_origin(parameter.annotation) is typing.Unpack
        ):
            keywords |= dict.fromkeys(
                typing.get_type_hints(typing.get_args(parameter.annotation)[0]), UNSTATED
            )
        elif parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) and name != "self":
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                positional.append(name)
            keywords[name] = (
                REQUIRED
                if parameter.default is parameter.empty
                else json.dumps(parameter.default, default=repr)
            )
    return {"positional": positional, "keywords": keywords}


def routes(openapi):
    """Each route's request and response fields, such as `results[].text`. A required one ends in `!`."""

    def fields(schema, path):
        if "$ref" in schema:
            schema = openapi["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for choice in schema.get("anyOf", []):
            yield from fields(choice, path)
        if "items" in schema:
            yield from fields(schema["items"], f"{path}[]")
        for name, field in schema.get("properties", {}).items():
            yield f"{path}.{name}".lstrip(".") + ("!" if name in schema.get("required", []) else "")
            yield from fields(field, f"{path}.{name}")

    def body(part):
        return list(fields(part["content"]["application/json"]["schema"], "")) if part else []

    return {
        f"{method.upper()} {path}": {
            "request": body(route.get("requestBody")),
            **{status: body(response) for status, response in route["responses"].items()},
        }
        for path, methods in openapi["paths"].items()
        for method, route in methods.items()
    }


def offered(results):
    """`results` are what the samples' commands printed."""
    from unittest.mock import Mock

    from released.stored import key_paths

    from lengthwise.serve.gate import Access
    from lengthwise.serve.routes import build_api
    from lengthwise.serve.settings import ServeSettings

    names = {module: import_module(module).__all__ for module in MODULES}
    called = [f"{module}:{name}" for module, public in names.items() for name in public]
    for estimator in ("lengthwise:Shortener", "lengthwise:Classifier"):
        called += [
            f"{estimator}.{name}" for name in vars(named(estimator)) if not name.startswith(("_", "set_"))
        ]
    called = [name for name in called if callable(named(name)) and not name.endswith("Error")]
    return {
        "commands": commands(),
        "names": names,
        "signatures": {name: signature(named(name)) for name in called},
        "json": {name: sorted(key_paths(result)) for name, result in results.items()}
        | {"serve": ["application", "deployments", "url"], "submit": ["dashboard", "exit_status", "job_id"]},
        "build_args": list(ServeSettings.model_fields),
        "routes": routes(build_api(Mock(), Access.of(None, False)).openapi()),
        "pages": ["/", "/docs", "/metrics", "/openapi.json"],
    }


def write_listing(results):
    sections = [
        f' "{title}": {{\n' + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in part.items()) + "\n }"
        if isinstance(part, dict)
        else f' "{title}": {json.dumps(part)}'
        for title, part in offered(results).items()
    ]
    LISTING.write_text("{\n" + ",\n".join(sections) + "\n}\n")
