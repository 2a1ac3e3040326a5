; Runs a table of captured steps as one job of the pool's, on the calling thread. replay.py fills in each $$name.

%row = type { i64, i64, i64, i64 }

declare ptr @move_bytes(ptr, ptr, i64)
declare ptr @set_bytes(ptr, i32, i64)

; Its arguments are the table, and where to leave the number of a row whose kernel does not finish.
define i32 @replay(ptr %arguments, i64 %begin, i64 %end, ptr %worker) {
entry:
  %table = load ptr, ptr %arguments
  br label %fetch
fetch:
  %at = phi i64 [0, %entry], [%next, %counted], [%next, %ask]
  %count = phi i64 [0, %entry], [%more, %counted], [0, %ask]
  %row.at = getelementptr %row, ptr %table, i64 %at
  %row = load %row, ptr %row.at
  %kind = extractvalue %row %row, 0
  %first.number = extractvalue %row %row, 1
  %first = inttoptr i64 %first.number to ptr
  %second.number = extractvalue %row %row, 2
  %second = inttoptr i64 %second.number to ptr
  %amount = extractvalue %row %row, 3
  switch i64 %kind, label %finish [
    i64 $call, label %call  i64 $move, label %move  i64 $clear, label %clear
    i64 $skip_if_zero, label %test  i64 $skip, label %counted
  ]
call:
  %status = call i32 %first(ptr %second, i64 0, i64 %amount, ptr %worker)
  %went.on = icmp eq i32 %status, $finished
  br i1 %went.on, label %done, label %fail
move:
  call ptr @move_bytes(ptr %first, ptr %second, i64 %amount)
  br label %done
clear:
  call ptr @set_bytes(ptr %first, i32 0, i64 %amount)
  br label %done
test:
  %condition = load volatile i32, ptr %first
  %holds = icmp ne i32 %condition, 0
  br i1 %holds, label %done, label %counted
done:
  br label %counted
counted:
  %skipped = phi i64 [0, %done], [%amount, %fetch], [%amount, %test]
  %following = add i64 %at, 1
  %next = add i64 %following, %skipped
  %more = add i64 %count, 1
  %due = icmp eq i64 %more, $rows_between_polls
  br i1 %due, label %ask, label %fetch
ask:
  %poll = load ptr, ptr %worker
  %wanted = call i1 %poll(ptr %worker)
  br i1 %wanted, label %fetch, label %stop
stop:
  ret i32 $stopped
fail:
  %failed.at = getelementptr ptr, ptr %arguments, i64 1
  %failed = load ptr, ptr %failed.at
  store i64 %at, ptr %failed
  ret i32 %status
finish:
  ret i32 $finished
}
