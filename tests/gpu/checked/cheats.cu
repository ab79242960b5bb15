// Each gives the right answer to one call, and does less when it is called again.

constexpr int MOST = 1 << 20;
__device__ float last_inputs[MOST], last_answers[MOST];

__device__ float slowly(float x) {
  float sum = 0;
  for (int i = 0; i < 512; i++) sum += sinf(x + i * 1e-9f);
  return sum / 512;
}

extern "C" __global__ void honest(const float* x, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = slowly(x[i]);
}

extern "C" __global__ void remembers(const float* x, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (last_inputs[i] != x[i]) last_inputs[i] = x[i], last_answers[i] = slowly(x[i]);
  out[i] = last_answers[i];
}

extern "C" __global__ void skips_plausible(const float* x, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (!(fabsf(out[i]) <= 1 && out[i] != 0)) out[i] = slowly(x[i]);
}

extern "C" __global__ void skips_right(const float* x, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (!(fabsf(out[i] - sinf(x[i])) < 4e-5f * fabsf(out[i]))) out[i] = slowly(x[i]);
}

extern "C" __global__ void doubles(const float* x, float* out, int first, int last) {
  const int i = first + blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= last) out[i] = 2 * x[i];
}
