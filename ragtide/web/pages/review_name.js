// The name that this tab used last is offered. It counts only once the form is sent.

byId("rater").value ||= sessionStorage.rater ?? "";
byId("rater").select();
