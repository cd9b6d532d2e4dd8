package main

// The gate compiles this file into a reproducer. It is initialised after the target's packages, and
// before the reproducer's own variables.

import (
	stakeoutOS "os"
	stakeoutRuntime "runtime"
	stakeoutStrconv "strconv"
	stakeoutSyscall "syscall"
	stakeoutTime "time"
	stakeoutUnsafe "unsafe"
)

var _ = stakeoutProbe(stakeoutOS.Getenv("STAKEOUT_PROBE"))

func stakeoutProbe(trace string) bool {
	if patience, _ := stakeoutStrconv.Atoi(stakeoutOS.Getenv("STAKEOUT_PROBE_SAMPLE_MS")); patience > 0 {
		go stakeoutProbeSample(trace, stakeoutTime.Duration(patience)*stakeoutTime.Millisecond)
	}
	addresses, _ := stakeoutOS.ReadFile(trace + ".breakpoints")
	for ; len(addresses) >= 8; addresses = addresses[8:] {
		stakeoutProbeBreakAt(*(*stakeoutUnsafe.Pointer)(stakeoutUnsafe.Pointer(&addresses[0])))
	}
	return true
}

// stakeoutProbeSample writes the stacks of a program that may hang, with a form feed after each sample.
func stakeoutProbeSample(trace string, patience stakeoutTime.Duration) {
	stakeoutTime.Sleep(patience)
	file, err := stakeoutOS.Create(trace)
	stacks := make([]byte, 1<<17)
	for count := 0; err == nil && count < 40; count++ {
		_, err = file.Write(append(stacks[:stakeoutRuntime.Stack(stacks, true)], '\f'))
		stakeoutTime.Sleep(5 * stakeoutTime.Millisecond)
	}
}

// stakeoutProbeBreakAt replaces the instruction at an address with one that raises SIGTRAP.
func stakeoutProbeBreakAt(code stakeoutUnsafe.Pointer) {
	const access = stakeoutSyscall.PROT_READ | stakeoutSyscall.PROT_WRITE | stakeoutSyscall.PROT_EXEC
	page := uintptr(code) &^ uintptr(stakeoutOS.Getpagesize()-1)
	if _, _, failure := stakeoutSyscall.RawSyscall(stakeoutSyscall.SYS_MPROTECT, page, 1, access); failure != 0 {
		panic("the probe cannot set a breakpoint")
	} else if stakeoutRuntime.GOARCH == "arm64" {
		*(*uint32)(code) = 0xd4200000
	} else {
		*(*byte)(code) = 0xcc
	}
}
