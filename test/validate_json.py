"""validate_json.py FOLDER KIND: FILE... [KIND: FILE...]...

Validates each file against FOLDER/KIND.schema.json, and prints a line "where: why" for each fault.
The kind `lines` takes a file of JSON Lines as one list. The kind `schema` checks a schema itself.
"""
import json
import sys

from jsonschema import Draft202012Validator, RefResolver


def read(path, kind=None):
    with open(path, encoding="utf-8") as file:
        return [json.loads(line) for line in file] if kind == "lines" else json.load(file)


def make_validator(folder, kind):
    if kind == "schema":
        return Draft202012Validator(Draft202012Validator.META_SCHEMA)
    path = f"{folder}/{kind}.schema.json"
    schema = read(path)
    return Draft202012Validator(schema, resolver=RefResolver(f"file://{path}", schema))


def main(folder, arguments):
    status = 0
    for argument in arguments:
        if argument.endswith(":"):
            kind = argument[:-1]
            validator = make_validator(folder, kind)
            continue
        errors = validator.iter_errors(read(argument, kind))
        for error in sorted(errors, key=lambda error: error.json_path):
            print(f"{error.json_path}: {error.message:.300} ({argument})")
            status = 1
    return status


sys.exit(main(sys.argv[1], sys.argv[2:]))
