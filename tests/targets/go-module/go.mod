module example.invalid/wire

go 1.13
