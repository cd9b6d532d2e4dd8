// Wired prints the value of the setting in its argument. With no argument, it answers on $PORT.
package main

import (
	"net"
	"os"

	"example.invalid/wire"
)

func main() {
	if len(os.Args) > 1 {
		println(wire.Value(os.Args[1]))
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT"))
	for err == nil {
		var link net.Conn
		if link, err = listener.Accept(); err == nil {
			request := make([]byte, 64)
			length, _ := link.Read(request)
			link.Write([]byte(wire.Value(string(request[:length])) + "\n"))
			link.Close()
		}
	}
}
