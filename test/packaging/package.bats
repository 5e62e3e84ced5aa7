#!/usr/bin/env bats
# Getting memrecorder as a clone, and as the tarball that the clone makes.

load ../helpers
load ../tarball

@test "installed from a clone, every command works after the clone is gone" {
    need_memory_access
    clone clone
    mkdir clone/build
    cp "$BUILD"/{memrecorder,memrecorderd,libmemrecorder-track.so} clone/build
    run -0 build clone --assume-old=all install PREFIX="$SCRATCH/prefix"
    rm -rf clone
    run -0 "$ROOT/test/every-command" "$SCRATCH/prefix" \
        "$SCRATCH/prefix/etc/memrecorder/memrecorderd.conf" "$BUILD/test/subjects" 3>&-
}

@test "the tarball has the tracked files, and is the same from another clone and from itself" {
    umask 077
    clone again
    echo secret >again/untracked
    touch -d 2001-02-03 again/Makefile
    TZ=Asia/Tokyo build again dist
    cmp "$TARBALL" again/build/*.tar.gz
    diff <(git -C again ls-files | sort) <(tar -tzf "$TARBALL" | cut -d / -f 2- | sort)

    hide_git
    unpack unpacked
    build unpacked dist
    build unpacked dist
    cmp "$TARBALL" unpacked/build/*.tar.gz
    [[ ! -e git-was-called ]]
}
