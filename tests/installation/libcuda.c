// A driver with one card, which the environment describes.
#include <stdlib.h>
#include <string.h>

static int number(const char* name) { return atoi(getenv(name)); }

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int* version) { *version = number("FAKE_DRIVER"); return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int index) { *device = index; return 0; }
int cuDeviceGetName(char* name, int size, int device) { strncpy(name, getenv("FAKE_CARD"), size); return 0; }
int cuDeviceGetUuid(char* bytes, int device) { for (int i = 0; i < 16; i++) bytes[i] = i; return 0; }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int capability = number("FAKE_CAPABILITY");
  *value = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : attribute == 20 ? number("FAKE_MODE") : -1;
  return 0;
}
