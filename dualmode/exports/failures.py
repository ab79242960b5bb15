"""The ways in which ncu and nsys fail, recognised from their logs, each with its cause and its cure."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from dualmode.errors import DualmodeError, MachineError, MeasurementError, UsageError


@dataclass(frozen=True)
class Failure:
    code: str
    cause: str
    cure: str
    error: type[DualmodeError]  # what a profiling command raises for it

    @property
    def message(self) -> str:
        return f"{self.cause} {self.cure}"


class _Sign(NamedTuple):
    """`cause` may name the groups of `pattern`."""

    code: str
    error: type[DualmodeError]
    pattern: str
    cause: str
    cure: str


# The first match wins, so a cause stands above its symptoms: a denied counter also ends in "No kernels were profiled".
_SIGNS = (
    _Sign(
        "counters-busy",
        MachineError,
        r"driver resource was unavailable or the user does not have permission",
        "Another tool such as DCGM holds the GPU's performance counters, or this user may not read them.",
        "Have DCGM paused with `dcgmi profile --pause`, or the counters opened to all users on the host "
        "(NVreg_RestrictProfilingToAdminUsers=0). `profile --tool nsys` needs neither.",
    ),
    _Sign(
        "counters-denied",
        MachineError,
        r"ERR_NVGPUCTRPERM",
        "The driver denies this user the GPU's performance counters (ERR_NVGPUCTRPERM).",
        "It is a setting of the host: an administrator loads the nvidia module with "
        "NVreg_RestrictProfilingToAdminUsers=0, or gives the container CAP_SYS_ADMIN. "
        "`profile --tool nsys` needs no such permission.",
    ),
    _Sign(
        "counters-busy",
        MachineError,
        r"driver resource was unavailable|^==ERROR==.*\b(?:DCGM|ResourceUnavailable)",
        "Another tool holds the GPU's performance counters, usually DCGM.",
        "Have it paused with `dcgmi profile --pause` and resumed afterwards, or use `profile --tool nsys`.",
    ),
    _Sign(
        "mps",
        MachineError,
        r"^==ERROR==.*(?:Multi-Process Server|\bMPS\b)",
        "ncu cannot profile here while the Multi-Process Server (MPS) is enabled.",
        "Use a GPU without MPS, have it stopped with `echo quit | nvidia-cuda-mps-control`, "
        "or use `profile --tool nsys`.",
    ),
    _Sign(
        "driver-mismatch",
        MachineError,
        r"^==ERROR==.*(?:driver is not compatible|[Ii]ncompatible (?:CUDA )?driver|driver.*too old"
        r"|[Ii]nsufficient ?[Dd]river|requires a newer CUDA driver|LibraryNotLoaded|Failed to load Nsight Perf)",
        "This version of ncu does not work with the installed driver.",
        "Use the Nsight Compute of the CUDA version that `nvidia-smi` shows, or update the driver.",
    ),
    _Sign(
        "no-driver",
        MachineError,
        r"^==ERROR==.*(?:[Ff]ailed to connect to the CUDA driver|Failed to load the driver|Driver could not be loaded)",
        "ncu could not reach the CUDA driver.",
        "Check that `nvidia-smi` works, and that no stub libcuda.so is on LD_LIBRARY_PATH.",
    ),
    _Sign(
        "gpu-unsupported",
        MachineError,
        r"ERR_NVGPU\b|^==ERROR==.*Profiling is not supported on device \d+\.",
        "This version of ncu does not support this GPU.",
        "`ncu --list-chips` shows those it does. Use a version that lists it, or `profile --tool nsys`.",
    ),
    _Sign(
        "lock-file",
        MachineError,
        r"^==ERROR==.*(?:InterprocessLockFailed|nsight-compute-lock|Failed to open(?:/create)? lock)",
        "ncu could not take its lock file, nsight-compute-lock in the temporary folder.",
        "It usually belongs to another user: set TMPDIR to a folder of your own.",
    ),
    _Sign(
        "report-too-new",
        MachineError,
        r"(?i:report.{0,120}(?:created|generated) (?:with|by|in) (?:a )?(?:newer|more recent)"
        r"|Please update your Nsight Systems)",
        "The report comes from a newer Nsight than the installed one.",
        "Install that version, or export CSV where the report was made.",
    ),
    _Sign(
        "unknown-section",
        UsageError,
        r"Option '--section (?P<name>[^'\n]*)' did not match any section",
        "ncu has no section named {name!r}.",
        "`ncu --list-sections` lists them; ncu itself takes one name for each --section.",
    ),
    _Sign(
        "unknown-set",
        UsageError,
        r"Option '--set (?P<name>[^'\n]*)' did not match|^==WARNING== No metrics to collect found in sections",
        "ncu found no metrics to collect in the chosen set or sections.",
        "`ncu --list-sets` and `ncu --list-sections` list the names. dualmode adds the set diagnosis.",
    ),
    _Sign(
        "unknown-metric",
        UsageError,
        r"(?:Failed to find metric|Invalid metric(?: name)?:?)\s+(?:regex:\^?)?(?P<name>\S+)",
        "ncu does not know the metric {name} on this GPU.",
        "`ncu --query-metrics` lists the names; most need a suffix such as .sum.",
    ),
    _Sign(
        "bad-option",
        UsageError,
        r"^(?:==ERROR== )?(?P<text>unrecogni[sz]ed option .*?|the argument .* for option .* is invalid)"
        r"\.?(?: Use .*)?$",
        "The profiler rejected its arguments: {text}.",
        "Its --help lists those that this version takes.",
    ),
    _Sign(
        "bad-option",
        UsageError,
        r"^(?:==ERROR== )?(?P<text>Invalid regex provided[^.\n]*|Option \S+ is not supported during [^.\n]*"
        r"|option '[^'\n]*' (?:cannot be specified more than once|is ambiguous)|Illegal --\S+ argument '.*')",
        "The profiler rejected its arguments: {text}.",
        "Its --help lists those that this version takes.",
    ),
    _Sign(
        "program-not-found",
        UsageError,
        r"^==ERROR== '?(?P<name>.*?)'? does not exist or is not an executable",
        "The program {name} does not exist or is not executable.",
        "Give its path, such as ./app.",
    ),
    _Sign(
        "replay-memory",
        MachineError,
        r"^==ERROR==.*(?:Failed to (?:save|restore|allocate).*memory|[Oo]ut ?[Oo]f ?[Mm]emory)",
        "ncu ran out of memory to save and restore the kernel's data between passes.",
        "Profile a smaller problem, collect fewer metrics, or use application replay.",
    ),
    _Sign(
        "launch-failed",
        MeasurementError,
        r"^==ERROR==.*LaunchFailed",
        "A kernel failed while ncu replayed it (LaunchFailed), so its counters are missing.",
        "Run the program under compute-sanitizer. If it is sound, try application replay or fewer metrics.",
    ),
    _Sign(
        "program-failed",
        MeasurementError,
        r"The application returned an error code \((?P<status>-?\d+)\)",
        "The profiled program failed with exit status {status}.",
        "Its own output says why; make it run without the profiler first.",
    ),
    _Sign(
        "nsys-importer",
        MachineError,
        r"Importer error status|skipping importation of the QDSTRM|Importation failed",
        "nsys left only a .qdstrm file, because its importer did not run.",
        "A library is usually missing, most often libdw.so.1 (package libdw1 or elfutils-libs): "
        "`ldd` on nsys's QdstrmImporter names it.",
    ),
    _Sign(
        "profiler-error",
        MeasurementError,
        r"^==ERROR== *(?P<text>.*?)\.?\s*$",
        "ncu reported: {text}.",
        "Make sure that the program runs without the profiler, then try fewer metrics or another replay mode.",
    ),
    _Sign(
        "filter-matched-nothing",
        MeasurementError,
        r"No kernels were profiled[\s\S]*?^Available Kernels:\s*\n(?P<kernels>(?:\d+\. .*\n?){1,12})",
        "No kernels were profiled: the kernel filter matched none of those that ran ({kernels}).",
        "Give one of these names, or a regular expression that matches one, and skip fewer launches.",
    ),
    _Sign(
        "no-kernels",
        MeasurementError,
        r"No kernels were profiled",
        "No kernels were profiled: the program launched none, never called cudaProfilerStart, or a filter left none.",
        "Use --from-start if it does not start the profiler itself, and check the launch skip and the filters.",
    ),
    _Sign(
        "nothing-traced",
        MeasurementError,
        r"does not contain (?:CUDA kernel|GPU trace|CUDA trace) data|^No reports were generated",
        "nsys recorded no GPU work: the program launched none, or never called cudaProfilerStart.",
        "Use --from-start if it does not start the profiler itself, and trace with `--trace cuda,nvtx`.",
    ),
)


def recognise(log: str) -> Failure | None:
    """The failure that a profiler's output shows, if any. Only `ncu`'s and `nsys`'s own messages count."""
    log = log.replace("\r\n", "\n")
    for sign in _SIGNS:
        if match := re.search(sign.pattern, log, re.MULTILINE):
            found = {name: _one_line(text or "") for name, text in match.groupdict().items()}
            return Failure(sign.code, sign.cause.format(**found), sign.cure, sign.error)
    return None


def unknown_metrics(names: list[str]) -> Failure:
    """ncu does not fail on a metric that the GPU lacks: it exits with 0 and prints n/a."""
    return Failure(
        "unknown-metric",
        f"ncu gave n/a for {', '.join(names)}: this GPU has no such metric.",
        "`ncu --query-metrics` lists the names; most need a suffix such as .sum.",
        UsageError,
    )


def error_lines(log: str) -> tuple[str, ...]:
    """The distinct ==ERROR== lines, in order."""
    return tuple(dict.fromkeys(line.strip() for line in re.findall(r"==ERROR==.*", log)))


def _one_line(text: str) -> str:
    return ", ".join(re.sub(r"^\d+\. ", "", line) for line in text.splitlines())
