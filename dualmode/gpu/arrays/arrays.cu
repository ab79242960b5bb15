// Fills, converts and compares strided arrays of any element type, whichever library owns them.
// Types are decoded by hand, so that this compiles with no header and for any architecture.

typedef long long i64;
typedef unsigned long long u64;

// In the order of dualmode.dtypes.DTYPES.
enum Type { F64, F32, F16, BF16, E4M3, E5M2, I8, I16, I32, I64, U8, U16, U32, U64, BOOL };
enum Fill { UNIFORM, NORMAL, ZEROS };

struct View {
  char* data;
  i64 shape[12], strides[12];
  int ndim, type, itemsize, unused;

  __device__ char* at(i64 index) const {
    i64 offset = 0;
    for (int axis = ndim - 1; axis > 0; axis--) {
      const i64 rest = index >> 32 | shape[axis] >> 32 ? index / shape[axis] : (unsigned)index / (unsigned)shape[axis];
      offset += (index - rest * shape[axis]) * strides[axis];
      index = rest;
    }
    return data + offset + index * strides[0];
  }
};

struct Totals {
  double squares, sentinel_squares;
  u64 largest_bits, finite, sentinels, wrong, nans, zeros, unequal, not_finite, worst_bits, worst_finite_bits;
  u64 first_wrong_complement;
  double result_there, reference_there;
  double pairs, sizes, size_squares, size_fourths, errors, gaps, gap_squares, wrong_squares, products;
};

#define EACH(i, count) \
  for (i64 i = blockIdx.x * (i64)blockDim.x + threadIdx.x; i < (count); i += (i64)gridDim.x * blockDim.x)
#define AS(type, pointer) (*reinterpret_cast<type*>(pointer))

__device__ float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ unsigned short to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// Drops the low bits, rounding to the nearest and ties to even.
__device__ unsigned shorten(unsigned bits, int dropped) {
  return (bits + (1u << dropped - 1) - 1 + (bits >> dropped & 1)) >> dropped;
}

// E5M2 is the upper byte of a half. E4M3 is a half's exponent less its top bit, so 2^8 too small, with NaN for all ones.
__device__ double load(const View& view, i64 index) {
  char* p = view.at(index);
  switch (view.type) {
    case F64: return AS(double, p);
    case F32: return AS(float, p);
    case F16: return from_half(AS(unsigned short, p));
    case BF16: return __uint_as_float((unsigned)AS(unsigned short, p) << 16);
    case E5M2: return from_half(AS(unsigned char, p) << 8);
    case E4M3: {
      const unsigned bits = AS(unsigned char, p);
      return (bits & 0x7f) == 0x7f ? from_half(0x7fff) : 256 * from_half((bits & 0x80) << 8 | (bits & 0x7f) << 7);
    }
    case I8: return AS(signed char, p);
    case I16: return AS(short, p);
    case I32: return AS(int, p);
    case I64: return AS(i64, p);
    case U16: return AS(unsigned short, p);
    case U32: return AS(unsigned, p);
    case U64: return AS(u64, p);
    default: return AS(unsigned char, p);
  }
}

__device__ void store(const View& view, i64 index, double value) {
  char* p = view.at(index);
  const bool nan = value != value;
  switch (view.type) {
    case F64: AS(double, p) = value; break;
    case F32: AS(float, p) = value; break;
    case F16: AS(unsigned short, p) = to_half(value); break;
    case BF16: AS(unsigned short, p) = nan ? 0x7fc0 : shorten(__float_as_uint(value), 16); break;
    case E5M2: AS(unsigned char, p) = nan ? 0x7e : shorten(to_half(value), 8); break;
    case E4M3: {
      const unsigned magnitude = shorten(to_half(fmin(fabs(value), 448.0) / 256), 7);
      AS(unsigned char, p) = nan ? 0x7f : (value < 0) << 7 | magnitude;
      break;
    }
    case I16: case U16: AS(short, p) = (i64)value; break;
    case I32: case U32: AS(int, p) = (i64)value; break;
    case I64: case U64: AS(i64, p) = (i64)value; break;
    default: AS(char, p) = (i64)value;
  }
}

__device__ u64 load_bits(const View& view, i64 index) {
  char* p = view.at(index);
  switch (view.itemsize) {
    case 8: return AS(u64, p);
    case 4: return AS(unsigned, p);
    case 2: return AS(unsigned short, p);
    default: return AS(unsigned char, p);
  }
}

__device__ void store_bits(const View& view, i64 index, u64 bits) {
  char* p = view.at(index);
  switch (view.itemsize) {
    case 8: AS(u64, p) = bits; break;
    case 4: AS(unsigned, p) = bits; break;
    case 2: AS(unsigned short, p) = bits; break;
    default: AS(unsigned char, p) = bits;
  }
}

// Over a block of 256 threads, for its first thread: atomics on one address wait for each other.
template <typename T, typename Join>
__device__ T gather(T value, Join join) {
  __shared__ T warps[8];
  for (int lanes = 16; lanes; lanes /= 2) value = join(value, __shfl_down_sync(~0u, value, lanes));
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  for (int warp = 1; warp < 8 && threadIdx.x == 0; warp++) value = join(value, warps[warp]);
  return value;
}

template <typename T>
__device__ void add_up(T* total, T value) {
  value = gather(value, [](T a, T b) { return a + b; });
  if (threadIdx.x == 0 && value != 0) atomicAdd(total, value);
}

__device__ void raise_to(u64* largest, u64 value) {
  value = gather(value, [](u64 a, u64 b) { return max(a, b); });
  if (threadIdx.x == 0 && value) atomicMax(largest, value);
}

// SplitMix64's output function (Steele, Lea and Flood, 2014).
__device__ u64 mix(u64 z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}

constexpr u64 GOLDEN = 0x9e3779b97f4a7c15ull;

__device__ double uniform(u64 bits) { return (bits >> 11) * 0x1p-52 - 1; }

extern "C" __global__ void dualmode_fill(View array, i64 count, int fill, u64 seed) {
  const u64 key = mix(seed + 1);
  EACH(i, count) {
    const u64 bits = mix(key + i * GOLDEN);
    double value = 0;
    if (fill == UNIFORM) value = uniform(bits);
    if (fill == NORMAL) value = sqrtf(-2 * logf(((bits >> 40) + 1) * 0x1p-24f)) * cospif((bits & 0xffffff) * 0x1p-23f);
    if (array.type == BOOL) value = value > 0;
    else if (array.type >= I8) value = rint(fmax(-127.0, fmin(127.0, value * (fill == NORMAL ? 32 : 127))));
    store(array, i, array.type >= U8 ? fabs(value) : value);
  }
}

// `least` is negative, or is added to the source's size.
extern "C" __global__ void dualmode_assign(View target, View source, i64 count, double scale, double least) {
  EACH(i, count) {
    if (target.type == source.type && scale == 1 && least < 0) store_bits(target, i, load_bits(source, i));
    else store(target, i, scale * (least < 0 ? load(source, i) : least + fabs(load(source, i))));
  }
}

extern "C" __global__ void dualmode_poison(View array, i64 count, u64 bits) {
  EACH(i, count) store_bits(array, i, bits);
}

extern "C" __global__ void dualmode_count_poison(View array, i64 count, u64 bits, Totals* totals) {
  u64 found = 0;
  EACH(i, count) found += load_bits(array, i) == bits;
  add_up(&totals->wrong, found);
}

extern "C" __global__ void dualmode_count_unequal(View first, View second, i64 count, Totals* totals) {
  u64 found = 0;
  EACH(i, count) found += load_bits(first, i) != load_bits(second, i);
  add_up(&totals->wrong, found);
}

// The bits of doubles that are not negative sort as the doubles do.
extern "C" __global__ void dualmode_largest(View reference, i64 count, Totals* totals) {
  u64 largest = 0;
  EACH(i, count) {
    const double value = fabs(load(reference, i));
    if (isfinite(value)) largest = max(largest, (u64)__double_as_longlong(value));
  }
  raise_to(&totals->largest_bits, largest);
}

// After dualmode_largest.
extern "C" __global__ void dualmode_jitter(View array, i64 count, double share, u64 seed, const Totals* totals) {
  const double largest = __longlong_as_double(totals->largest_bits);
  const u64 key = mix(seed + 1);
  EACH(i, count) {
    const double value = load(array, i), moved = fabs(value) * (1 + share * uniform(mix(key + i * GOLDEN)));
    if (isfinite(value) && fabs(value) != 1) store(array, i, copysign(fmin(moved, largest), value));
  }
}

__device__ bool is_sentinel(double size, double largest) { return largest >= 1e4 && size > 0.99 * largest; }

// After dualmode_largest. A mask's -1e9 is counted apart: in the scale, it would excuse any error in the other values.
extern "C" __global__ void dualmode_scale(View reference, i64 count, Totals* totals) {
  const double largest = __longlong_as_double(totals->largest_bits);
  double squares = 0, sentinel_squares = 0;
  u64 finite = 0, sentinels = 0;
  EACH(i, count) {
    const double value = fabs(load(reference, i));
    if (!isfinite(value)) continue;
    const double square = fmin(value * value, 1e290);  // an infinite scale would excuse everything
    if (is_sentinel(value, largest)) sentinel_squares += square, sentinels++;
    else squares += square, finite++;
  }
  add_up(&totals->squares, squares);
  add_up(&totals->sentinel_squares, sentinel_squares);
  add_up(&totals->finite, finite);
  add_up(&totals->sentinels, sentinels);
}

// After dualmode_scale. The sums are in units of the scale, over the finite pairs that the scale counts.
// `marks` is null, or gets a 1 for each wrong element.
extern "C" __global__ void dualmode_compare(View result, View reference, i64 count, double tolerance, double floor,
                                            bool* marks, Totals* totals) {
  const bool ordinary = totals->squares > 0;
  const double scale = ordinary ? sqrt(totals->squares / totals->finite)
                       : totals->sentinels ? sqrt(totals->sentinel_squares / (totals->sentinels + totals->finite)) : 0;
  const double largest = __longlong_as_double(totals->largest_bits), per_scale = scale > 0 ? 1 / scale : 1;
  const double infinity = __longlong_as_double(0x7ff0000000000000ll);
  const double overflows = result.type == F16 ? 65000 : result.type == F64 ? infinity : 3.3e38;  // or nearly
  const bool wide_integers = result.type == reference.type && (result.type == I64 || result.type == U64);
  u64 wrong = 0, nans = 0, zeros = 0, unequal = 0, not_finite = 0, worst = 0, worst_finite = 0, first = 0;
  double pairs = 0, sizes = 0, size_squares = 0, size_fourths = 0;
  double errors = 0, gaps = 0, gap_squares = 0, wrong_squares = 0, products = 0;
  EACH(i, count) {
    const double got = load(result, i);
    double want = load(reference, i);
    if (isinf(got) && got * want > 0 && fabs(want) > overflows) want = got;
    const bool finite = isfinite(got) && isfinite(want);
    double gap = got == want || (got != got && want != want) ? 0 : fabs(got - want);
    if (wide_integers && gap == 0) gap = load_bits(result, i) != load_bits(reference, i);  // beyond a double's 53 bits
    double error = gap <= floor ? 0 : gap / (fabs(want) + scale);
    if (error != error) error = infinity;
    const bool is_wrong = error > tolerance;
    nans += got != got;
    zeros += got == 0;
    unequal += gap != 0;
    not_finite += !finite && isfinite(want);
    worst = max(worst, (u64)__double_as_longlong(error));
    if (is_wrong) wrong++, first = max(first, ~(u64)i);
    if (marks) marks[i] = is_wrong;
    if (!finite) continue;
    worst_finite = max(worst_finite, (u64)__double_as_longlong(error));
    if (ordinary && is_sentinel(fabs(want), largest)) continue;
    const double size = want * per_scale, miss = (got - want) * per_scale;
    pairs += 1, sizes += fabs(size), size_squares += size * size, size_fourths += size * size * size * size;
    errors += miss, gaps += fabs(miss), gap_squares += miss * miss, products += miss * size;
    if (is_wrong) wrong_squares += miss * miss;
  }
  add_up(&totals->wrong, wrong);
  add_up(&totals->nans, nans);
  add_up(&totals->zeros, zeros);
  add_up(&totals->unequal, unequal);
  add_up(&totals->not_finite, not_finite);
  raise_to(&totals->worst_bits, worst);
  raise_to(&totals->worst_finite_bits, worst_finite);
  raise_to(&totals->first_wrong_complement, first);
  const double sums[] = {pairs, sizes, size_squares, size_fourths, errors, gaps, gap_squares, wrong_squares, products};
#pragma unroll
  for (int k = 0; k < 9; k++) add_up(&totals->pairs + k, sums[k]);
}

extern "C" __global__ void dualmode_sample(View result, View reference, i64 index, Totals* totals) {
  totals->result_there = load(result, index);
  totals->reference_there = load(reference, index);
}

struct Span {
  u64 start, end;
};

// One number for each span, which changes if any of its bytes does. blockIdx.x is the span.
extern "C" __global__ void dualmode_checksum(const Span* spans, u64* sums) {
  const Span span = spans[blockIdx.x];
  const u64 first = min((span.start + 15) / 16 * 16, span.end), last = max(span.end / 16 * 16, first);
  const u64 thread = blockIdx.y * (u64)blockDim.x + threadIdx.x, threads = gridDim.y * (u64)blockDim.x;
  u64 sum = 0;
  for (u64 at = first + 16 * thread; at < last; at += 16 * threads) {
    const ulonglong2 words = AS(ulonglong2, at);
    sum += mix(words.x + mix(words.y + at));
  }
  for (u64 at = span.start + thread; at < first; at += threads) sum += mix(AS(unsigned char, at) + (at << 8));
  for (u64 at = last + thread; at < span.end; at += threads) sum += mix(AS(unsigned char, at) + (at << 8));
  add_up(&sums[blockIdx.x], sum);
}

struct Guard {
  u64 start, end, byte, changed;
};

// blockIdx.x is the guard.
extern "C" __global__ void dualmode_paint(const Guard* guards) {
  const Guard guard = guards[blockIdx.x];
  for (u64 at = guard.start + threadIdx.x; at < guard.end; at += blockDim.x) AS(unsigned char, at) = guard.byte;
}

extern "C" __global__ void dualmode_count_repainted(Guard* guards) {
  const Guard guard = guards[blockIdx.x];
  u64 changed = 0;
  for (u64 at = guard.start + threadIdx.x; at < guard.end; at += blockDim.x) {
    changed += AS(unsigned char, at) != guard.byte;
  }
  add_up(&guards[blockIdx.x].changed, changed);
}
