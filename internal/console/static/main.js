import { handleForms } from "./forms.js";
import { keepFresh } from "./live.js";
import { followLogs } from "./logs.js";
import { handleNavigation } from "./navigation.js";

handleNavigation();
handleForms();
keepFresh(followLogs);
