"""What `test` and its pytest process tell each other."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Any

VARIABLE = "HUBKERNELS_TEST_TASK"


@dataclass(frozen=True)
class Task:
    project: str
    folder: str  # The variant to load, or a folder to choose it from.
    cases: bool = False  # Whether to run them.
    reply_file: str | None = None

    def dump(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def of_environment(cls) -> "Task | None":
        text = os.environ.get(VARIABLE)
        return cls(**json.loads(text)) if text else None


@dataclass
class Reply:
    """Written as pytest ends. If there is none, its process has crashed."""

    variant: str = ""
    cases: list[dict[str, Any]] | None = None  # The fields of each result. None if there is no case.
    tests: dict[str, int] | None = None  # How many had each outcome. None if pytest only gave help or a list.
    # Tests and plugins can set pytest's exit code, so these two are recorded as they happen.
    failed: bool = False  # A test has failed, or a file could not be collected.
    stopped: bool = False  # By `pytest.exit`, Ctrl-C or an error in pytest itself.
    status: int | None = None  # pytest's own exit code, which a debugger around it would hide.
    error: tuple[str, str, str] | None = None  # The class, cause and remedy of one of our errors.
