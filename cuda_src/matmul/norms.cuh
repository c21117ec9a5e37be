// Statistics of a k-vector (a row of A or a column of B), which decide how a float64 product is rounded to integers.
// docs/accuracy.md derives the error bound that uses them.
#pragma once
#include "matmul/lines.cuh"

struct Norm {
    double square_sum;
    int64 log_sum;       // the sum of the normal values' high words, each at most 2^20 (log2 |value| + 1023)
    int32 normal_count;  // the number of normal values
    int32 precision;     // all values are multiples of 2^(MAX_EXPONENT - precision); 0 if all are zero

    static constexpr int MAX_EXPONENT = 1024;

    __device__ void add(double value) {
        const uint64 bits = __double_as_longlong(value) & 0x7fffffffffffffff;
        const int high = bits >> 32, exponent = high >> 20;
        square_sum += value * value;
        if (exponent) log_sum += high, ++normal_count;
        const int lowest_bit = max(exponent, 1) - 1076 + __ffsll(bits | 1ULL << 52);
        if (bits) precision = max(precision, MAX_EXPONENT - lowest_bit);
    }

    __device__ void add(const Norm& other) {
        square_sum += other.square_sum, log_sum += other.log_sum, normal_count += other.normal_count;
        precision = max(precision, other.precision);
    }
};

__device__ inline double make_double_power_of_two(int exponent) { return __hiloint2double((exponent + 1023) << 20, 0); }
