package fsnode

import (
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// lend gives a client on this machine a descriptor that can only read a replica, and sends the CRCs to check it by.
// The file's mode and owner keep another account from opening it again for more.
func (s *Server) lend(conn *session.Conn, request *wire.FragmentRequest) error {
	loan := request.Loan
	if request.Batch != nil || len(loan.Socket) != transfer.LoanIDSize || len(loan.Secret) != transfer.LoanIDSize {
		return wire.Faultf(wire.Fault_INVALID, "the request for a loan is malformed")
	}
	file, sums, err := s.Store.OpenWithSums(request.Fragment)
	if err != nil {
		return err
	}
	defer file.Close()
	if !handOver(file, loan) {
		// The client is elsewhere. It reads as any other does.
		return nil
	}
	for block := range slices.Chunk(sums, blocks.Size) {
		if err := transfer.SendBlock(conn, block, blocks.CRC(block)); err != nil {
			return err
		}
	}
	return nil
}

func handOver(file *os.File, loan *wire.Loan) bool {
	borrower, err := net.DialUnix("unix", nil, transfer.LoanAddress(loan))
	if err != nil {
		return false
	}
	defer borrower.Close()
	raw, err := borrower.SyscallConn()
	if err != nil {
		return false
	}
	var listener *unix.Ucred
	var credErr error
	err = raw.Control(func(fd uintptr) { listener, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	// Another account could have taken the socket's name, if the client is not here.
	if errors.Join(err, credErr, borrower.SetDeadline(time.Now().Add(session.Patience))) != nil || listener.Uid != loan.Uid {
		return false
	}
	_, _, err = borrower.WriteMsgUnix(loan.Secret, unix.UnixRights(int(file.Fd())), nil)
	return err == nil
}
