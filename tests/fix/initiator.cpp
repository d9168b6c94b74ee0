// A stock QuickFIX initiator for the tests. It sends each line of its input, such as 35=D|11=a|..., and prints what
// passes QuickFIX's checks, and each rejection that QuickFIX sends.
#include <algorithm>
#include <iostream>
#include <mutex>

#include <quickfix/Application.h>
#include <quickfix/FileLog.h>
#include <quickfix/FileStore.h>
#include <quickfix/Session.h>
#include <quickfix/SocketInitiator.h>

class Printer : public FIX::Application {
 public:
  explicit Printer(const std::string& password) : password(password) {}
  void onCreate(const FIX::SessionID&) {}
  void onLogon(const FIX::SessionID&) { print("logon", ""); }
  void onLogout(const FIX::SessionID&) { print("logout", ""); }
  void toAdmin(FIX::Message& message, const FIX::SessionID&) {
    if (message.getHeader().getField(35) == "A") message.setField(554, password);
    if (message.getHeader().getField(35) == "3") print("rejected", message.toString());
  }
  void toApp(FIX::Message& message, const FIX::SessionID&) noexcept {
    if (message.getHeader().getField(35) == "j") print("rejected", message.toString());
  }
  void fromAdmin(const FIX::Message& message, const FIX::SessionID&) noexcept { print("admin", message.toString()); }
  void fromApp(const FIX::Message& message, const FIX::SessionID&) noexcept { print("app", message.toString()); }

 private:
  void print(const char* event, const std::string& message) {
    std::lock_guard<std::mutex> guard(mutex);
    std::cout << event << " " << message << std::endl;
  }
  std::string password;
  std::mutex mutex;
};

int main(int, char** arguments) {
  FIX::SessionSettings settings(arguments[1]);
  FIX::SessionID session = *settings.getSessions().begin();
  FIX::DataDictionary dictionary(settings.get(session).getString("DataDictionary"));
  Printer printer(settings.get(session).getString("Password"));
  FIX::FileStoreFactory store(settings);
  FIX::FileLogFactory log(settings);
  FIX::SocketInitiator initiator(printer, store, settings, log);
  initiator.start();
  for (std::string line; std::getline(std::cin, line);) {
    std::replace(line.begin(), line.end(), '|', '\1');
    FIX::Message message("8=FIX.4.4\0019=0\001" + line + "\00110=000\001", dictionary, false);
    FIX::Session::sendToTarget(message, session);
  }
  initiator.stop();
}
