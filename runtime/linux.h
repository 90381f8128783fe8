/* Bitcode is built with no system headers; these are Linux's declarations. */
#ifndef FERRULE_RUNTIME_LINUX_H
#define FERRULE_RUNTIME_LINUX_H

#include <stdarg.h>
#include <stddef.h>

typedef struct file FILE;
FILE* fopen(const char* path, const char* mode);
int fclose(FILE* file);
size_t fread(void* to, size_t size, size_t count, FILE* file);
size_t fwrite(const void* from, size_t size, size_t count, FILE* file);
int fprintf(FILE* file, const char* format, ...);
int fseek(FILE* file, long offset, int whence);
long ftell(FILE* file);
int fileno(FILE* file);
int snprintf(char* to, size_t bytes, const char* format, ...);
void* memcpy(void* to, const void* from, size_t bytes);
void* memset(void* to, int byte, size_t bytes);
int strcmp(const char* a, const char* b);
void* mmap(void* address, size_t bytes, int protection, int flags, int descriptor, long offset);
int munmap(void* address, size_t bytes);
int vsnprintf(char* to, size_t bytes, const char* format, va_list arguments);
int* __errno_location(void);
char* strerror(int number);
int getpid(void);
int fflush(FILE* file);
int ferror(FILE* file);
int fsync(int descriptor);
int link(const char* from, const char* to);
int rename(const char* from, const char* to);
int unlink(const char* path);
int mprotect(void* address, size_t bytes, int protection);
void* calloc(size_t count, size_t size);
void free(void* memory);

enum { SEEK_SET = 0, SEEK_END = 2, EEXIST = 17, ENAMETOOLONG = 36 };
enum { PROT_READ = 1, READ_AND_WRITE = 3, MAP_SHARED = 1, PRIVATE_AND_ANONYMOUS = 0x22 };
#define MAP_FAILED ((void*)-1)
#define errno (*__errno_location())

#endif
