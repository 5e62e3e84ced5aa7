// Keeps goroutines, objects and free spans while it allocates at full speed. At each SIGUSR1 it
// prints the runtime's own figures and stops itself, in the middle of that work.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const (
	goroutines = 3000
	slots      = 100000
)

var kept = make([][]byte, slots)

func block(size int) []byte {
	bytes := make([]byte, size)
	for i := 0; i < size; i += 64 {
		bytes[i] = 1
	}
	return bytes
}

// Writes to about 14 KiB of a stack of 16 KiB, and then waits.
//
//go:noinline
func descend(depth int, arrived *sync.WaitGroup) byte {
	var frame [1000]byte
	frame[depth] = 1
	if depth == 0 {
		arrived.Done()
		select {}
	}
	return descend(depth-1, arrived) + frame[depth/2]
}

func churn() {
	for i := 0; ; i++ {
		kept[i%slots] = block(100 + i%1000)
	}
}

// A raw system call keeps its processor.
func writeAndStop(text []byte) {
	syscall.RawSyscall(syscall.SYS_WRITE, 1, uintptr(unsafe.Pointer(&text[0])), uintptr(len(text)))
	syscall.RawSyscall(syscall.SYS_TGKILL, uintptr(os.Getpid()), uintptr(syscall.Gettid()),
		uintptr(syscall.SIGSTOP))
}

func main() {
	var arrived sync.WaitGroup
	arrived.Add(goroutines)
	for i := 0; i < goroutines; i++ {
		go descend(12, &arrived)
	}
	arrived.Wait()
	for i := range kept {
		kept[i] = block(100 + i%1000)
	}
	go churn()

	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	for wanted := stats.NumGC + 3; stats.NumGC < wanted; time.Sleep(10 * time.Millisecond) {
		runtime.ReadMemStats(&stats)
	}
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, syscall.SIGUSR1)
	fmt.Println("ready")
	for range requests {
		// With one processor, no other goroutine runs between the reading and the stop.
		processors := runtime.GOMAXPROCS(1)
		runtime.Gosched()
		runtime.ReadMemStats(&stats)
		line := fmt.Sprintf(`stats {"alloc": %d, "in_use": %d, "free": %d, "stacks": %d, "own": %d, "goal": %d}`+"\n",
			stats.HeapAlloc, stats.HeapInuse, stats.HeapIdle-stats.HeapReleased, stats.StackInuse,
			stats.Sys-stats.HeapSys-stats.StackInuse, stats.NextGC)
		writeAndStop([]byte(line))
		runtime.GOMAXPROCS(processors)
	}
}
