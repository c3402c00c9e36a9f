/* A fast 64-bit hash, and the random numbers that it gives. Not for cryptography. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)(a ^ 0x9e3779b97f4a7c15U) * (b ^ 0xd6e8feb86659fd93U);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
    const unsigned char *at = data;
    uint64_t hash = hash_mix(seed, size);
    uint64_t word;

    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = hash_mix(hash, word) + hash;
    }
    word = 0;
    if (size)
        memcpy(&word, at, size);
    return hash_mix(hash_mix(hash, word), hash);
}

static inline uint64_t random_next(uint64_t *state)
{
    *state += 0xa0761d6478bd642fU;
    return hash_mix(hash_mix(*state, *state >> 29), *state);
}

/* Uniform in [0, 1). */
static inline double random_unit(uint64_t *state)
{
    return (double)(random_next(state) >> 11) * 0x1p-53;
}
