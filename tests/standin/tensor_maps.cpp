// Making a tensor map, under the rules that cuda.h states. Only the kind that the kernels use is emulated.
#include <cstring>

#include "driver.h"
#include "fragments.h"

using namespace standin;

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* start,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
    IN_CONTEXT;
    REQUIRE(d.architecture >= 90, NOT_SUPPORTED, "this card has no copy engine for tensors");
    REQUIRE(type == CU_TENSOR_MAP_DATA_TYPE_UINT16 && rank == 2 && steps[0] == 1 && steps[1] == 1 &&
                interleave == CU_TENSOR_MAP_INTERLEAVE_NONE && swizzle == CU_TENSOR_MAP_SWIZZLE_128B &&
                2 * box[0] == BOX_ROW_BYTES && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            NOT_SUPPORTED, "not a map of 16-bit rows that are swizzled in 128 bytes");
    REQUIRE(reinterpret_cast<uintptr_t>(map) % 64 == 0, INVALID_VALUE, "a map that does not lie on 64 bytes");
    REQUIRE(reinterpret_cast<uintptr_t>(start) % 16 == 0 && strides[0] % 16 == 0, INVALID_VALUE,
            "rows that do not start on 16 bytes");
    REQUIRE(sizes[0] - 1 < 1ull << 32 && sizes[1] - 1 < 1ull << 32 && box[1] - 1 < 256, INVALID_VALUE,
            "a size of the matrix or the box is out of range");
    REQUIRE(strides[0] >= 2 * sizes[0] && strides[0] < 1ull << 40, INVALID_VALUE, "rows that overlap");
    const TiledMap contents = {TiledMap::SEAL, static_cast<char*>(start), long(sizes[0]),
                               long(sizes[1]), long(strides[0]),          long(box[1])};
    *map = {};
    return memcpy(map, &contents, sizeof contents), CUDA_SUCCESS;
}
