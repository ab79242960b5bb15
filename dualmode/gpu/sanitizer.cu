// Two errors made on purpose, which do no harm. compute-sanitizer's report of one shows that it is watching.

// `x` has one element. The next one lies in the same page, so without memcheck this is a plain read.
extern "C" __global__ void dualmode_deliberate_overrun(float* x) { x[0] = x[1]; }

// For one block of 64 threads. Two warps write one byte with one instruction, so there is one hazard and one report.
extern "C" __global__ void dualmode_deliberate_race(float* x) {
  __shared__ volatile unsigned char shared;
  if (threadIdx.x % 32 == 0) shared = threadIdx.x + 1;
  __syncthreads();
  if (threadIdx.x == 0) x[0] = shared;
}
