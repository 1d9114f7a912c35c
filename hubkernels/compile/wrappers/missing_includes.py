"""The standard headers that a source needs and does not include.

Older compilers and toolkits brought them in through other headers, so much research code never named them.
Only a file that has failed gets them, so no code that compiles changes its meaning.
"""

import re

# Each header, with a pattern for the names that it declares.
_STANDARD = {
    "cstdint": r"u?int(_fast|_least)?(8|16|32|64)_t|u?int(ptr|max)_t|U?INT(8|16|32|64)_(MIN|MAX)|SIZE_MAX",
    "cfloat": r"(FLT|DBL)_(MIN|MAX|EPSILON)",
    "climits": r"(U?(INT|LONG|LLONG|SHRT|CHAR))_(MIN|MAX)|CHAR_BIT",
    "cassert": r"assert",
    "cstdio": r"f?printf|sn?printf|stderr|stdout",
    "cstring": r"mem(cpy|set|cmp|move)|str(len|cmp|cpy)",
    "x86intrin.h": r"_mm(256|512)?_\w+|__m(128|256|512)[di]?|__rdtscp?",  # Only ATen itself brings it.
}
_IN_STD = {
    "algorithm": r"(stable_)?sort|find(_if)?|transform|for_each|(min|max)_element|(all|any|none)_of|clamp",
    "array": r"array",
    "functional": r"function",
    "iostream": r"cout|cerr",
    "limits": r"numeric_limits",
    "memory": r"(shared|unique)_ptr|make_(shared|unique)",
    "numeric": r"accumulate|iota|partial_sum",
    "sstream": r"[io]?stringstream",
    "stdexcept": r"(runtime|logic)_error|invalid_argument|out_of_range",
    "utility": r"exchange",
    **{
        name: name
        for name in ("map", "mutex", "optional", "set", "string", "tuple", "unordered_map", "vector")
    },
}
_IN_THRUST = {
    "thrust/execution_policy.h": r"device|host|seq",
    "thrust/extrema.h": r"(min|max|minmax)_element",
    "thrust/reduce.h": r"reduce(_by_key)?",
    "thrust/remove.h": r"remove(_if)?",
    "thrust/scan.h": r"(in|ex)clusive_scan",
    "thrust/sort.h": r"(stable_)?sort(_by_key)?",
    "thrust/tuple.h": r"(make_)?tuple",
    "thrust/unique.h": r"unique(_by_key)?",
    **{f"thrust/{name}.h": name for name in ("device_ptr", "device_vector", "host_vector", "sequence")},
}

# The words of gcc and of nvcc for a name that is not declared, once all quotation marks are made alike.
_UNDECLARED = (
    r"'(?P<name>\w+)' (?:was not declared|has not been declared|does not name a type|undeclared)",
    r"identifier '(?P<name>\w+)' is undefined",
    r"'(?P<name>\w+)' (?:is not a member of|in namespace) '(?P<space>std|thrust)'",
    r"namespace '(?P<space>std|thrust)' has no member '(?P<name>\w+)'",
)


def forgotten_headers(log: str, source: str) -> list[str]:
    """Those that would declare what the errors in `log` call unknown."""
    if not source.endswith((".cu", ".cc", ".cpp", ".cxx")):
        return []
    text = re.sub(r"[\u2018\u2019\"]", "'", re.sub(r"\x1b\[[\d;]*[mK]", "", log))
    tables = {None: _STANDARD, "std": _STANDARD | _IN_STD, "thrust": _IN_THRUST}
    headers = set()
    for message in _UNDECLARED:
        for found in re.finditer(f"error: {message}", text):
            for header, names in tables[found.groupdict().get("space")].items():
                if re.fullmatch(names, found["name"]):
                    headers.add(header)
    return sorted(headers)
