#!/bin/bash
# usage: run.sh elf|device_code [SECONDS]
# Builds one fuzzer, seeds it with real compilers' output and runs it. BUILD names the build folder.
# It needs clang-19 and libclang-rt-19-dev, and nvcc for one seed.
set -euo pipefail
target=$1
build=$(realpath "${BUILD:-$(dirname "$0")/../../build}")
sources=$(realpath "$(dirname "$0")/../libraries/sources")
cmake --build "$build" --target "fuzz_$target"
mkdir -p "$build/tests/fuzz/corpus-$target"
cd "$build/tests/fuzz/corpus-$target"

# keep NAME SECTION COMMAND...: one section of what the command compiles.
keep() {
  "${@:3}" -c -o seed.o && objcopy --dump-section "$2=$1" seed.o && rm seed.o
}

if [[ $target == elf ]]; then
  small=(-fPIC -s -Xlinker -z -Xlinker noseparate-code -x c -)
  library='extern int outside, environ; int puts(); int exported() { return outside + environ + puts(""); }'
  echo 'V1 { global: exported; };' >../versions.map
  for style in gnu sysv; do
    cc -shared "-Wl,--hash-style=$style,--version-script=../versions.map,-soname,liba.so,-rpath,/a" "${small[@]}" \
      -o "library-$style" <<<"$library"
  done
  cc -shared -m32 -nostdlib "${small[@]}" -o library-32 <<<"$library"
  cc "${small[@]}" -fno-PIC -no-pie -o program <<<'extern char** environ; int main() { return !environ; }'
  mkdir -p ../image/lib ../image/etc && cp library-gnu ../image/lib/liba.so
  for format in new compat; do
    unshare -r ldconfig -r ../image -c "$format" /lib && cp ../image/etc/ld.so.cache "cache-$format"
  done
  printf 'ELF\0/lib64/\0/usr/lib64/\0release version 2.36.\n' >loader
else
  hip=(clang-19 -x hip -nogpulib -nogpuinc --offload-arch=gfx90a:xnack+ --offload-arch=gfx942 "$sources/kernel.hip")
  keep fatbin .nv_fatbin nvcc -arch=sm_90a "$sources/kernel.cu"
  keep bundle .hip_fatbin "${hip[@]}"
  keep compressed-bundle .hip_fatbin "${hip[@]}" --offload-compress
  keep offload .llvm.offloading clang-19 -fopenmp --offload-arch=gfx90a -nogpulib "$sources/target.c"
fi
"../fuzz-$target" . -max_total_time="${2:-600}" -max_len=32768 -timeout=20 -print_final_stats=1 -artifact_prefix=../
