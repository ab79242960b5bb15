-- The tables of `nsys export --type sqlite` that the stand-in nsys fills, with defaults for what it does not vary.
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE TARGET_INFO_GPU (vmId DEFAULT 0, id, cuDevice DEFAULT 0, name, computeMajor, computeMinor);
CREATE TABLE NVTX_EVENTS (
    start, end, eventType, rangeId, category, color, text, globalTid, endGlobalTid, textId, domainId
);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (
    start, end, eventClass DEFAULT 0, globalTid, correlationId, nameId, returnValue DEFAULT 0, callchainId
);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (
    start, end, deviceId DEFAULT 0, contextId DEFAULT 1, streamId DEFAULT 7, correlationId, globalPid,
    demangledName, shortName, mangledName, registersPerThread DEFAULT 16,
    gridX DEFAULT 65536, gridY DEFAULT 1, gridZ DEFAULT 1, blockX DEFAULT 256, blockY DEFAULT 1, blockZ DEFAULT 1,
    staticSharedMemory DEFAULT 0, dynamicSharedMemory DEFAULT 0, graphNodeId, graphId
);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (
    start, end, deviceId DEFAULT 0, contextId DEFAULT 1, streamId DEFAULT 7, correlationId, globalPid, bytes, copyKind
);
