from tools.project import import_pack

import_pack()
