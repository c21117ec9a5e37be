"""Simulates a GPU on the CPU, and checks every memory access. The C++ runtime is in `simulator/native`."""
