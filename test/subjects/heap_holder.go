// Holds some 100 MiB of objects and a mapping of its own, and prints the runtime's own figures.
package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"
)

var kept [][]byte

func touched(bytes []byte) []byte {
	for i := range bytes {
		bytes[i] = 1
	}
	return bytes
}

func main() {
	own, err := syscall.Mmap(-1, 0, 8<<20, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		panic(err)
	}
	fmt.Printf("own %p-%p\n", &touched(own)[0], &own[len(own)-1])

	for i := 0; i < 400000; i++ {
		block := touched(make([]byte, 16+i%400))
		kept = append(kept, block)
		if i%20000 == 0 {
			fmt.Printf("block %p-%p\n", &block[0], &block[len(block)-1])
		}
	}
	debug.FreeOSMemory()

	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fmt.Println("heap", stats.HeapSys-stats.HeapReleased+stats.StackInuse)
	fmt.Println("ready")
	time.Sleep(10 * time.Minute)
}
