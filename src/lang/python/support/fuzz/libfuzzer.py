"""What every run of Atheris tells libFuzzer."""

from .channel import Json

LARGEST = 2**31 - 1


def budget(request: Json) -> list[str]:
    return [
        f"-seed={request['seed'] & LARGEST or 1}",
        f"-runs={min(request['executions'] or LARGEST, LARGEST)}",
        f"-max_total_time={max(1, int(request['seconds']))}",
    ]
