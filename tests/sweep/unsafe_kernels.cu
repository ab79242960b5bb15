// Each kernel should give y = 2x, with 256 threads per block. The tests find a faulty line by its comment.

__device__ int element() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void clean(const float* x, float* y, int n) {
  __shared__ float tile[256];
  tile[255 - threadIdx.x] = x[blockIdx.x * 256 + 255 - threadIdx.x];
  __syncthreads();
  y[element()] = 2 * tile[threadIdx.x];
}

extern "C" __global__ void race(const float* x, float* y, int n) {
  __shared__ float tile[256];
  tile[255 - threadIdx.x] = x[blockIdx.x * 256 + 255 - threadIdx.x];
  y[element()] = 2 * tile[threadIdx.x];  // race
}

extern "C" __global__ void overrun(const float* x, float* y, int n) {
  y[element()] = 2 * x[element()];
  if (element() == n - 1) y[n] = 0;  // overrun
}

// The result is right, and each thread makes a report: more than the tool prints.
extern "C" __global__ void flood(const float* x, float* y, int n) {
  const float beyond = x[n + threadIdx.x % 8];  // flood
  y[element()] = __float_as_uint(beyond) == 0x12345678 ? 0 : 2 * x[element()];
}

extern "C" __global__ void wild(const float* x, float* y, int n) {
  if (element() == 0) y[1ll << 42] = x[0];  // wild
}
