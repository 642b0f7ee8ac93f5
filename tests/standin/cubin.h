// What the stand-in reads from NVRTC's machine code, to hold launches to the real compiler's view. It runs none of it.
#pragma once

#include <elf.h>

#include <cstring>
#include <map>
#include <optional>
#include <string>

namespace standin {

struct Cubin {
    struct Function {
        // Arguments that are aligned to more than 16 bytes start after some padding, which counts among their bytes.
        size_t argument_bytes = 0, argument_padding = 0, static_shared_bytes = 0;
        unsigned max_threads = 0, registers = 0, members = 1;
    };

    int architecture = 0, cuda_major = 0;
    std::map<std::string, Function> functions;

    // Nothing if the image is not machine code, as PTX is not.
    static std::optional<Cubin> read(const void* image) {
        const char* bytes = static_cast<const char*>(image);
        if (strncmp(bytes, ELFMAG, SELFMAG) != 0) return {};
        const auto header = at<Elf64_Ehdr>(bytes);
        if (header.e_machine != EM_CUDA) return {};
        Cubin cubin;
        cubin.architecture = header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;

        const auto section = [&](int index) {
            return at<Elf64_Shdr>(bytes + header.e_shoff + index * header.e_shentsize);
        };
        for (int index = 0; index < header.e_shnum; ++index) {
            const Elf64_Shdr part = section(index);
            const std::string name = bytes + section(header.e_shstrndx).sh_offset + part.sh_name;
            if (name.rfind(".nv.info.", 0) == 0)
                cubin.read_attributes(name.substr(9), bytes + part.sh_offset, part.sh_size);
            if (name == ".nv.info") {
                const Elf64_Shdr symbols = section(part.sh_link);
                cubin.read_registers(bytes + part.sh_offset, part.sh_size, bytes + symbols.sh_offset,
                                     bytes + section(symbols.sh_link).sh_offset);
            }
            // From sm_90 on, the section starts with a kilobyte that is the driver's own.
            if (name.rfind(".nv.shared.", 0) == 0 && part.sh_size > 0)
                cubin.functions[name.substr(11)].static_shared_bytes =
                    part.sh_size - (cubin.architecture >= 90 ? 1024 : 0);
        }
        return cubin;
    }

private:
    template <class Value>
    static Value at(const char* bytes) {
        Value value;
        memcpy(&value, bytes, sizeof value);
        return value;
    }

    // Each is a format, a name as nvdisasm lists it, and 16 bits: the value, or the length of one that follows.
    template <class Visit>
    static void for_each_attribute(const char* next, size_t bytes, Visit visit) {
        constexpr int SIZED = 4;
        for (const char* end = next + bytes; next < end; next += 4 + (next[0] == SIZED ? at<uint16_t>(next + 2) : 0))
            visit(next[1], next);
    }

    void read_attributes(const std::string& name, const char* start, size_t bytes) {
        constexpr int MAX_THREADS = 0x05, KPARAM_INFO = 0x17, CBANK_PARAM_SIZE = 0x19, CUDA_API_VERSION = 0x37;
        constexpr int CTA_PER_CLUSTER = 0x3d;
        for_each_attribute(start, bytes, [&](int kind, const char* next) {
            if (kind == MAX_THREADS) functions[name].max_threads = at<uint32_t>(next + 4);
            if (kind == CTA_PER_CLUSTER) functions[name].members = at<uint32_t>(next + 4);
            if (kind == KPARAM_INFO) functions[name].argument_padding = at<uint16_t>(next + 10);
            if (kind == CBANK_PARAM_SIZE) functions[name].argument_bytes = at<uint16_t>(next + 2);
            if (kind == CUDA_API_VERSION) cuda_major = at<uint32_t>(next + 4) / 10;
        });
    }

    void read_registers(const char* start, size_t bytes, const char* symbols, const char* names) {
        constexpr int REGCOUNT = 0x2f;
        for_each_attribute(start, bytes, [&](int kind, const char* next) {
            if (kind != REGCOUNT) return;
            const auto symbol = at<Elf64_Sym>(symbols + at<uint32_t>(next + 4) * sizeof(Elf64_Sym));
            functions[names + symbol.st_name].registers = at<uint32_t>(next + 8);
        });
    }
};

}  // namespace standin
