"""Profiles tests/programs/counted.cu with Nsight Compute, and writes the counters to counted.csv for the tests."""

import csv
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(__file__).parents[1] / "tests" / "programs" / "counted.cu"
METRICS = {
    "load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_loads": "smsp__inst_executed_op_shared_ld_pred_on_any.sum",
    "shared_stores": "smsp__inst_executed_op_shared_st_pred_on_any.sum",
    "shared_wavefronts": "memory_l1_wavefronts_shared",
    "shared_wavefronts_ideal": "memory_l1_wavefronts_shared_ideal",
}


def main():
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["nvcc", "-std=c++17", "-arch=native", "-w", PROGRAM, "-o", f"{directory}/counted"], check=True)
        command = ["ncu", "--csv", "--page=raw", "--clock-control=none", f"--metrics={','.join(METRICS.values())}"]
        output = subprocess.run([*command, f"{directory}/counted"], capture_output=True, text=True).stdout
    rows = [row for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')) if row["ID"]]
    if not rows or "==ERROR==" in output:
        sys.exit(output)
    with PROGRAM.with_suffix(".csv").open("w") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["kernel", *METRICS])
        for row in rows:
            kernel = row["Kernel Name"].partition("(")[0].removeprefix("void ")
            # A kernel with no shared memory may lack those metrics.
            writer.writerow([kernel, *(re.sub(r" .*|,", "", row.get(metric) or "0") for metric in METRICS.values())])


if __name__ == "__main__":
    main()
