// QuickFIX as a peer: it answers each order and each cancel with one ExecutionReport, and keeps no book.
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <iostream>
#include <string>

#include <quickfix/Application.h>
#include <quickfix/FileStore.h>
#include <quickfix/Session.h>
#include <quickfix/SocketAcceptor.h>

// QuickFIX would listen on every address, and has no setting for that.
extern "C" int bind(int socket, const sockaddr* address, socklen_t) noexcept {
  sockaddr_in local = *reinterpret_cast<const sockaddr_in*>(address);
  local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return syscall(SYS_bind, socket, &local, sizeof local);
}

class Answerer : public FIX::NullApplication {
  void fromApp(const FIX::Message& request, const FIX::SessionID& session) noexcept {
    bool is_cancel = request.getHeader().getField(35) == "F";
    FIX::Message report;
    report.getHeader().setField(35, "8");
    for (int tag : {11, 38, 40, 41, 44, 54, 55, 59})
      if (request.isSetField(tag)) report.setField(tag, request.getField(tag));
    report.setField(37, request.getField(is_cancel ? 41 : 11));
    report.setField(17, std::to_string(++count));
    for (int tag : {39, 150}) report.setField(tag, is_cancel ? "4" : "0");
    report.setField(151, is_cancel ? "0" : request.getField(38));
    for (int tag : {6, 14}) report.setField(tag, "0");
    FIX::Session::sendToTarget(report, session);
  }
  long count = 0;
};

int main(int, char** arguments) {
  FIX::SessionSettings settings(arguments[1]);
  Answerer answerer;
  FIX::FileStoreFactory store(settings);
  FIX::SocketAcceptor acceptor(answerer, store, settings);
  acceptor.start();
  std::cout << "ready" << std::endl;
  std::cin.get();
  acceptor.stop(true);
}
