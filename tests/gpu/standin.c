/* A stand-in for libnvidia-ml.so.1, written from NVML's documented calls.
 *
 * Each value is a file of one number in $NVML_STANDIN_STATE or else STATE, named `<gpu>.<key>`, so
 * that it outlives the process as a driver's would. With OLD_DRIVER, later calls are left out.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, UNINITIALIZED, INVALID, NOT_SUPPORTED, INSUFFICIENT_SIZE = 7 };
enum { GRAPHICS = 0, MEMORY = 2, MAX_GPUS = 8 };

typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char bus_id[32]; } Pci;
typedef struct { unsigned pid; unsigned long long memory; unsigned instance, compute; } Process;
typedef struct { unsigned current, mode, supported; } Modes;

static int clients;
/* With `per_client` set, a mode is one process's request and ends with it. 0 is no request. */
static unsigned requested[MAX_GPUS];

static void place(char *path, long gpu, const char *key) {
    const char *state = getenv("NVML_STANDIN_STATE");
    snprintf(path, 4096, "%s/%ld.%s", state ? state : STATE, gpu, key);
}

static long long get(long gpu, const char *key, long long otherwise) {
    char path[4096];
    place(path, gpu, key);
    FILE *file = fopen(path, "r");
    if (!file) return otherwise;
    long long value;
    if (fscanf(file, "%lld", &value) != 1) value = otherwise;
    fclose(file);
    return value;
}

static int put(long gpu, const char *key, long long value) {
    int refusal = get(gpu, "set_error", OK);
    if (refusal || get(gpu, "ignores_set", 0)) return refusal;
    char path[4096], draft[4200];
    place(path, gpu, key);
    snprintf(draft, sizeof draft, "%s.%d", path, getpid());
    FILE *file = fopen(draft, "w");
    if (!file) return 999;
    fprintf(file, "%lld\n", value);
    fclose(file);
    return rename(draft, path) ? 999 : OK;
}

/* A handle is the GPU's index plus one. */
#define ENTER(handle) \
    long gpu = (intptr_t)(handle) - 1; \
    if (!clients) return UNINITIALIZED; \
    if (gpu < 0 || gpu >= get(0, "count", 1)) return INVALID; \
    if (get(gpu, "error", OK)) return get(gpu, "error", OK)

#define READER(function, type, key, otherwise) \
    int function(void *handle, type *out) { \
        ENTER(handle); \
        long long value = get(gpu, key, otherwise); \
        *out = value; \
        return value < 0 ? NOT_SUPPORTED : OK; \
    }

int nvmlInitWithFlags(unsigned flags) {
    int status = get(0, "init_error", OK);
    clients += !status;
    return status;
}

int nvmlShutdown(void) {
    if (!clients) return UNINITIALIZED;
    if (!--clients) memset(requested, 0, sizeof requested);
    return OK;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = get(0, "count", 1);
    return clients ? OK : UNINITIALIZED;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    *handle = (void *)(intptr_t)(index + 1);
    ENTER(*handle);
    return OK;
}

int nvmlDeviceGetName(void *handle, char *name, unsigned size) {
    ENTER(handle);
    snprintf(name, size, "Stand-in %ld", gpu);
    return OK;
}

int nvmlDeviceGetPciInfo_v3(void *handle, Pci *pci) {
    ENTER(handle);
    *pci = (Pci){.bus = 10 + gpu};
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", pci->bus);
    return OK;
}

READER(nvmlDeviceGetMinorNumber, unsigned, "minor", gpu)
READER(nvmlDeviceGetPowerUsage, unsigned, "power_mw", 120000)
READER(nvmlDeviceGetTotalEnergyConsumption, unsigned long long, "energy_mj", -1)
READER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, "throttle", 0)

int nvmlDeviceGetUtilizationRates(void *handle, unsigned rates[2]) {
    ENTER(handle);
    rates[0] = get(gpu, "load_pct", 40);
    rates[1] = 7;
    return OK;
}

int nvmlDeviceGetTemperature(void *handle, unsigned sensor, unsigned *celsius) {
    ENTER(handle);
    *celsius = 61;
    return sensor ? INVALID : OK;
}

int nvmlDeviceGetMaxClockInfo(void *handle, unsigned kind, unsigned *mhz) {
    ENTER(handle);
    *mhz = kind == MEMORY ? 10501 : 3105;
    return OK;
}

static unsigned mode_of(long gpu) { return requested[gpu] ? requested[gpu] - 1 : get(gpu, "mode", 2); }

int nvmlDeviceGetClockInfo(void *handle, unsigned kind, unsigned *mhz) {
    ENTER(handle);
    int raised = mode_of(gpu) == 1;
    if (kind == MEMORY) *mhz = raised || get(gpu, "locked_memory_mhz", 0) ? 10501 : 810;
    else *mhz = get(gpu, "locked_mhz", 0) ? 2790 : raised ? 2520 : 600;
    return OK;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(void *handle, unsigned *count, Process *processes) {
    ENTER(handle);
    unsigned room = *count, pid = get(gpu, "pid", 0);
    *count = pid != 0;
    if (room < *count) return INSUFFICIENT_SIZE;
    if (pid) processes[0] = (Process){pid, get(gpu, "pid_bytes", 1 << 30)};
    return OK;
}

int nvmlDeviceSetGpuLockedClocks(void *handle, unsigned low, unsigned high) {
    ENTER(handle);
    return low > high ? INVALID : put(gpu, "locked_mhz", low);
}

int nvmlDeviceResetGpuLockedClocks(void *handle) {
    ENTER(handle);
    return put(gpu, "locked_mhz", 0);
}

#ifndef OLD_DRIVER
READER(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, "throttle", 0)

int nvmlDeviceSetMemoryLockedClocks(void *handle, unsigned low, unsigned high) {
    ENTER(handle);
    return low > high ? INVALID : put(gpu, "locked_memory_mhz", low);
}

int nvmlDeviceResetMemoryLockedClocks(void *handle) {
    ENTER(handle);
    return put(gpu, "locked_memory_mhz", 0);
}

int nvmlDeviceGetPowerMizerMode_v1(void *handle, Modes *modes) {
    ENTER(handle);
    modes->current = mode_of(gpu);
    modes->supported = get(gpu, "supported_modes", 15);
    return OK;
}

int nvmlDeviceSetPowerMizerMode_v1(void *handle, Modes *modes) {
    ENTER(handle);
    if (modes->mode > 3) return INVALID;
    if (!get(gpu, "per_client", 0)) return put(gpu, "mode", modes->mode);
    requested[gpu] = modes->mode + 1;
    return OK;
}
#endif
