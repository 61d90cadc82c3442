"""What this process may use of its machine, with container limits and CPU affinity respected."""

import math
import os
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def _cgroup_values(name: str) -> list[list[str]]:
    """The words of a limit file in this process's control group and in each group above it."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = Path(next((line[3:] for line in lines if line.startswith("0::")), "/"))
    files = (CGROUP / group.relative_to("/") / name for group in (own, *own.parents))
    return [file.read_text().split() for file in files if file.exists()]


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    version_1 = zip(_cgroup_values("cpu/cpu.cfs_quota_us"), _cgroup_values("cpu/cpu.cfs_period_us"), strict=True)
    quotas = _cgroup_values("cpu.max") + [quota + period for quota, period in version_1]
    return min([allowed, *(math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit())])


def memory_bytes() -> int:
    limits = _cgroup_values("memory.max") + _cgroup_values("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(int(limit) for (limit,) in limits if limit.isdigit())])
