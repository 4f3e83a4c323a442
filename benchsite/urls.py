from django.urls import include, path

from trials.admin import site

urlpatterns = [
    path("api/v1/", include("trials.api.urls")),
    path("admin/", site.urls),
    path("", include("trials.web.urls")),
]

handler400 = "trials.web.errors.bad_request"
handler403 = "trials.web.errors.forbidden"
handler404 = "trials.web.errors.not_found"
handler500 = "trials.web.errors.server_error"
