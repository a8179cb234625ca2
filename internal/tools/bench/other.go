//go:build !linux

package main

import "log"

func main() { log.Fatal("the benchmark reads its costs from Linux") }
