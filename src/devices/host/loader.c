// The mapping has two parts, neither writable once loaded: code with a stub for each import, and
// constants with a global offset table. Nothing else of a linker is needed, since generated code
// has no variables and is position-independent.
#include "devices/host/loader.h"

#include <assert.h>
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/attempt.h"
#include "base/integers.h"
#include "base/table.h"
#include "lapack/lapack.h"

enum { STUB_BYTES = 16, LARGEST_IMAGE = 1 << 30, NOT_PLACED = -1 };

// The memory image into which a program's objects are linked.
typedef struct image {
  const char *objects;
  size_t size;
  table exports;  // from a function's name to its address
  loaded_code code;
} image;

// One object.
typedef struct linker {
  arena *arena;
  image *image;
  const char *object;
  size_t object_size;
  const Elf64_Shdr *sections;
  size_t section_count;
  const Elf64_Sym *symbols;
  size_t symbol_count;
  const char *names;  // zero-terminated
  size_t names_size;
  int64_t *places;       // of each section in the mapping, or NOT_PLACED
  int64_t stubs, table;  // places of two arrays, which have an item for each symbol
} linker;

typedef LIST(linker) linkers;

// One reference to a symbol.
typedef struct fixup {
  uint32_t type;
  char *at;
  int64_t address;  // of the symbol, or of an import's stub; with the addend
  int64_t entry;    // of the symbol's item in the table; with the addend
} fixup;

static void require(bool condition, const char *problem) {
  if (!condition) fail(HILO_INVALID, "the compiled code is damaged: %s", problem);
}

static void require_reach(int64_t distance, int bits) {
  require(distance >= -(1LL << (bits - 1)) && distance < 1LL << (bits - 1),
          "a reference is out of range");
}

static void put_word(char *at, uint32_t word) { memcpy(at, &word, sizeof word); }

#if defined(__x86_64__)
enum { MACHINE = EM_X86_64 };

static void put_distance(char *at, int64_t to) {
  require_reach(to - (intptr_t)at, 32);
  put_word(at, (uint32_t)(to - (intptr_t)at));
}

static void write_stub(char *stub, int64_t entry) {
  put_word(stub, 0x25FF);  // jmp *entry(%rip)
  put_distance(stub + 2, entry - 4);
}

static bool apply(fixup f) {
  switch (f.type) {
    case R_X86_64_PC32:
    case R_X86_64_PLT32: put_distance(f.at, f.address); return true;
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: put_distance(f.at, f.entry); return true;
    default: return false;
  }
}

#elif defined(__aarch64__)
enum { MACHINE = EM_AARCH64 };

static void put_field(char *at, int64_t value, int shift, int bits) {
  uint32_t word, mask = ((1U << bits) - 1) << shift;
  memcpy(&word, at, sizeof word);
  put_word(at, (word & ~mask) | (((uint32_t)value << shift) & mask));
}

static void put_page(char *at, int64_t to) {
  int64_t pages = (to >> 12) - ((intptr_t)at >> 12);
  require_reach(pages, 21);
  put_field(at, pages, 29, 2);
  put_field(at, pages >> 2, 5, 19);
}

static void put_page_offset(char *at, int64_t to, int scale) {
  put_field(at, (to & 0xFFF) >> scale, 10, 12);
}

static void write_stub(char *stub, int64_t entry) {
  put_word(stub, 0x90000010);  // adrp x16, entry
  put_page(stub, entry);
  put_word(stub + 4, 0xF9400210);  // ldr x16, [x16, entry]
  put_page_offset(stub + 4, entry, 3);
  put_word(stub + 8, 0xD61F0200);  // br x16
}

static bool apply(fixup f) {
  switch (f.type) {
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      require_reach(f.address - (intptr_t)f.at, 28);
      put_field(f.at, (f.address - (intptr_t)f.at) >> 2, 0, 26);
      return true;
    case R_AARCH64_ADR_PREL_PG_HI21: put_page(f.at, f.address); return true;
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: put_page_offset(f.at, f.address, 0); return true;
    case R_AARCH64_LDST16_ABS_LO12_NC: put_page_offset(f.at, f.address, 1); return true;
    case R_AARCH64_LDST32_ABS_LO12_NC: put_page_offset(f.at, f.address, 2); return true;
    case R_AARCH64_LDST64_ABS_LO12_NC: put_page_offset(f.at, f.address, 3); return true;
    case R_AARCH64_LDST128_ABS_LO12_NC: put_page_offset(f.at, f.address, 4); return true;
    case R_AARCH64_ADR_GOT_PAGE: put_page(f.at, f.entry); return true;
    case R_AARCH64_LD64_GOT_LO12_NC: put_page_offset(f.at, f.entry, 3); return true;
    default: return false;
  }
}
#endif

// Every read of the object goes through here.
static const char *bytes_at(const linker *k, uint64_t offset, uint64_t size) {
  require(offset <= k->object_size && size <= k->object_size - offset, "it is cut short");
  return k->object + offset;
}

// A copy, so that it is aligned.
static const void *read_array(const linker *k, uint64_t offset, uint64_t size) {
  return arena_copy(k->arena, bytes_at(k, offset, size), size, 1);
}

// An object ends with its table of sections.
static void read_tables(linker *k) {
  const Elf64_Ehdr *header = read_array(k, 0, sizeof *header);
  require(!memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_ident[EI_CLASS] == ELFCLASS64 &&
              header->e_type == ET_REL && header->e_shentsize == sizeof(Elf64_Shdr),
          "it is not an ELF object");
  if (header->e_machine != MACHINE) {
    fail(HILO_UNSUPPORTED, "the compiled code is for another kind of processor");
  }
  k->section_count = header->e_shnum;
  k->sections = read_array(k, header->e_shoff, k->section_count * sizeof(Elf64_Shdr));
  k->object_size = header->e_shoff + k->section_count * sizeof(Elf64_Shdr);
  const Elf64_Shdr *symbols = NULL;
  for (size_t i = 0; i < k->section_count; i++) {
    if (k->sections[i].sh_type == SHT_SYMTAB) symbols = &k->sections[i];
  }
  require(symbols && symbols->sh_link < k->section_count, "it has no symbols");
  k->symbols = read_array(k, symbols->sh_offset, symbols->sh_size);
  k->symbol_count = symbols->sh_size / sizeof(Elf64_Sym);
  const Elf64_Shdr *names = &k->sections[symbols->sh_link];
  k->names = arena_string(k->arena, bytes_at(k, names->sh_offset, names->sh_size), names->sh_size);
  k->names_size = names->sh_size;
}

static int64_t reserve(int64_t *end, uint64_t size, int64_t alignment) {
  int64_t place = round_up(*end, alignment);
  require(size <= LARGEST_IMAGE && place + (int64_t)size <= LARGEST_IMAGE, "it is too large");
  *end = place + (int64_t)size;
  return place;
}

static void place_sections(linker *k, bool executable, int64_t page, int64_t *end) {
  for (size_t i = 0; i < k->section_count; i++) {
    const Elf64_Shdr *s = &k->sections[i];
    if (s->sh_type != SHT_PROGBITS || !(s->sh_flags & SHF_ALLOC)) continue;
    if (executable != ((s->sh_flags & SHF_EXECINSTR) != 0)) continue;
    require(!(s->sh_flags & SHF_WRITE), "it has variables");
    require(s->sh_addralign <= (uint64_t)page, "a section's alignment is too large");
    k->places[i] = reserve(end, s->sh_size, max_i64((int64_t)s->sh_addralign, 1));
  }
}

// Returns the bytes of the part that is code.
static size_t map_sections(image *whole, linkers all) {
  int64_t page = sysconf(_SC_PAGESIZE), end = 0;
  for (linker *k = all.at; k < all.at + all.count; k++) {
    k->places = NEW_ARRAY(k->arena, int64_t, k->section_count);
    for (size_t i = 0; i < k->section_count; i++) k->places[i] = NOT_PLACED;
    place_sections(k, true, page, &end);
    k->stubs = reserve(&end, k->symbol_count * STUB_BYTES, STUB_BYTES);
  }
  int64_t code_bytes = reserve(&end, 0, page);
  for (linker *k = all.at; k < all.at + all.count; k++) {
    k->table = reserve(&end, k->symbol_count * sizeof(void *), sizeof(void *));
    place_sections(k, false, page, &end);
  }
  require(end > 0, "it is empty");
  void *memory =
      mmap(NULL, (size_t)end, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_with(status_out_of_memory());
  whole->code = (loaded_code){.memory = memory, .size = (size_t)end};
  for (const linker *k = all.at; k < all.at + all.count; k++) {
    for (size_t i = 0; i < k->section_count; i++) {
      const Elf64_Shdr *s = &k->sections[i];
      if (k->places[i] == NOT_PLACED) continue;
      memcpy((char *)memory + k->places[i], bytes_at(k, s->sh_offset, s->sh_size), s->sh_size);
    }
  }
  return (size_t)code_bytes;
}

static const char *name_of(const linker *k, const Elf64_Sym *symbol) {
  require(symbol->st_name < k->names_size, "a symbol has no name");
  return k->names + symbol->st_name;
}

static char *exported(const image *whole, const char *name) {
  return table_find(&whole->exports, name, strlen(name));
}

// NULL for an import, or a symbol of something that is not loaded.
static char *definition(const linker *k, const Elf64_Sym *symbol) {
  size_t section = symbol->st_shndx;
  if (section == SHN_UNDEF) return exported(k->image, name_of(k, symbol));
  if (section >= k->section_count || k->places[section] == NOT_PLACED) return NULL;
  require(symbol->st_value < k->sections[section].sh_size, "a symbol lies outside its section");
  return (char *)k->image->code.memory + k->places[section] + symbol->st_value;
}

// A search of libm goes on to libc. The handle stays open, since the code points into it.
// Only Fortran's names end in an underscore.
static void *import(const char *name) {
  if (*name && name[strlen(name) - 1] == '_') {
    void *routine = NULL;
    fail_if(lapack_find(name, &routine));
    return routine;
  }
  void *libm = dlopen(LIBM_SO, RTLD_NOW), *address = libm ? dlsym(libm, name) : NULL;
  if (!address)
    fail(HILO_NOT_FOUND, "the compiled code needs '%s', which libc and libm lack", name);
  return address;
}

static void relocate(linker *k, const Elf64_Shdr *list) {
  require(list->sh_info < k->section_count, "relocations have no section");
  if (k->places[list->sh_info] == NOT_PLACED) return;
  char *memory = k->image->code.memory;
  assert(memory);
  uint64_t size = k->sections[list->sh_info].sh_size;
  const char *items = bytes_at(k, list->sh_offset, list->sh_size);
  for (size_t i = 0; i < list->sh_size / sizeof(Elf64_Rela); i++) {
    Elf64_Rela r;
    memcpy(&r, items + i * sizeof r, sizeof r);
    size_t index = ELF64_R_SYM(r.r_info);
    require(index < k->symbol_count && r.r_offset < size && size - r.r_offset >= sizeof(uint32_t),
            "a relocation lies outside its section");
    require_reach(r.r_addend, 32);
    char **entry = (char **)(memory + k->table) + index;
    char *address = definition(k, &k->symbols[index]);
    if (address) {
      *entry = address;
    } else {
      if (!*entry) *entry = import(name_of(k, &k->symbols[index]));
      address = memory + k->stubs + index * STUB_BYTES;
      write_stub(address, (intptr_t)entry);
    }
    fixup f = {ELF64_R_TYPE(r.r_info), memory + k->places[list->sh_info] + r.r_offset,
               (intptr_t)address + r.r_addend, (intptr_t)entry + r.r_addend};
    require(apply(f), "a relocation is of an unknown type");
  }
}

static void tell_perf(const char *name, const char *address, uint64_t size) {
  char path[40];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  int map = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (map < 0) return;
  dprintf(map, "%" PRIxPTR " %" PRIx64 " %s\n", (uintptr_t)address, size, name);
  close(map);
}

static void export_functions(linker *k) {
  for (const Elf64_Sym *s = k->symbols; s < k->symbols + k->symbol_count; s++) {
    if (ELF64_ST_TYPE(s->st_info) != STT_FUNC) continue;
    char *address = definition(k, s);
    if (!address || address >= (char *)k->image->code.memory + k->stubs) continue;
    const char *name = name_of(k, s);
    *table_slot(k->arena, &k->image->exports, name, strlen(name)) = address;
    if (getenv("HILO_PERF_MAP")) tell_perf(name, address, s->st_size);
  }
}

static void link_objects(arena *scratch, void *state) {
  image *whole = state;
  linkers all = {0};
  size_t offset = 0;
  do {
    linker k = {.arena = scratch,
                .image = whole,
                .object = whole->objects + offset,
                .object_size = whole->size - offset};
    read_tables(&k);
    PUSH(scratch, all, k);
    offset += k.object_size;
  } while (offset < whole->size);
  size_t code_bytes = map_sections(whole, all);
  for (int i = 0; i < all.count; i++) export_functions(&all.at[i]);
  whole->code.entry = (native_entry *)exported(whole, NATIVE_ENTRY_SYMBOL);
  require(whole->code.entry, "it has no entry");
  for (linker *k = all.at; k < all.at + all.count; k++) {
    for (size_t i = 0; i < k->section_count; i++) {
      if (k->sections[i].sh_type == SHT_RELA) relocate(k, &k->sections[i]);
    }
  }
  char *memory = whole->code.memory;
  if (mprotect(memory, whole->code.size, PROT_READ) ||
      mprotect(memory, code_bytes, PROT_READ | PROT_EXEC)) {
    fail(HILO_FAILED, "cannot make the compiled code executable: %s", strerror(errno));
  }
  __builtin___clear_cache(memory, memory + code_bytes);
}

hilo_status *load_code(const void *objects, size_t size, loaded_code *out_code) {
  image whole = {.objects = objects, .size = size};
  hilo_status *status = attempt(link_objects, &whole);
  if (status) unload_code(&whole.code);
  *out_code = whole.code;
  return status;
}

void unload_code(loaded_code *code) {
  if (code->memory) munmap(code->memory, code->size);
  *code = (loaded_code){0};
}
