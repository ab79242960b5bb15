// A program with a loop of two kernels, for `dualmode bench -- ./app`. It needs no changes to be timed.
//
//   nvcc -O3 -arch=native examples/app.cu -o app
//   -DSYNC    copies a value to the host in each iteration. No kernel gets slower, but the GPU waits.
//   -DSTRIDE  makes `scale` read with a stride.
#include <cstdio>
#include <cuda_runtime.h>

constexpr int N = 1 << 24, THREADS = 256, ITERATIONS = 200;
#ifdef STRIDE
constexpr int STEP = 4;
#else
constexpr int STEP = 1;
#endif

__global__ void scale(const float* x, float* y) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  y[i] = 2 * x[i * STEP % N + i * STEP / N];
}

__global__ void bias(float* y) { y[blockIdx.x * THREADS + threadIdx.x] += 1; }

int main() {
  float *x = nullptr, *y = nullptr;
  cudaMalloc(&x, N * sizeof(float));
  cudaMalloc(&y, N * sizeof(float));
  cudaMemset(x, 0, N * sizeof(float));
  for (int i = 0; i < ITERATIONS; i++) {
    scale<<<N / THREADS, THREADS>>>(x, y);
    bias<<<N / THREADS, THREADS>>>(y);
#ifdef SYNC
    float first;
    cudaMemcpy(&first, y, sizeof(float), cudaMemcpyDeviceToHost);
#endif
  }
  cudaDeviceSynchronize();
  const cudaError_t error = cudaGetLastError();
  if (error != cudaSuccess) fprintf(stderr, "%s\n", cudaGetErrorString(error));
  return error != cudaSuccess;
}
