// Leaks 4 MiB a second through cgo, and frees ten times as many blocks from the same C function.
package main

/*
#include <stdlib.h>
#include <string.h>

static __attribute__((noinline)) void *open_handle(void) { return memset(malloc(4000), 1, 4000); }
*/
import "C"

import (
	"fmt"
	"time"
)

//go:noinline
func openSession() {
	C.open_handle() // line: leak
}

//go:noinline
func sendReply() {
	C.free(C.open_handle())
}

func main() {
	fmt.Println("ready")
	start := time.Now()
	for i := 1; i < 600_000; i++ {
		for k := 0; k < 10; k++ {
			sendReply()
		}
		openSession()
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Millisecond)))
	}
}
